#include "base/units.h"
#include "store_support.h"

static const struct size_case {
	const char *name; /* the text */
	int rc;
	uint64_t bytes;
} size_cases[] = {
	{ "0", 0, 0 },
	{ "4096", 0, 4096 },
	{ "010", 0, 10 },
	{ "7B", 0, 7 },
	{ "4K", 0, 4096 },
	{ "512m", 0, 512 * AFS_MIB },
	{ "4Gi", 0, 4 * AFS_GIB },
	{ "2GB", 0, 2 * AFS_GIB },
	{ "1.5 GiB", 0, 1536 * AFS_MIB },
	{ "0.25k", 0, 256 },
	{ "18446744073709551615", 0, UINT64_MAX },
	{ "15.9999999999999999999999E", 0, UINT64_MAX },
	{ "18446744073709551616", -ERANGE, 0 },
	{ "16E", -ERANGE, 0 },
	{ "", -EINVAL, 0 },
	{ "G", -EINVAL, 0 },
	{ "-1", -EINVAL, 0 },
	{ "1.5", -EINVAL, 0 },
	{ "1.G", -EINVAL, 0 },
	{ "1,5G", -EINVAL, 0 },
	{ "1e3", -EINVAL, 0 },
	{ "0x10", -EINVAL, 0 },
	{ "4i", -EINVAL, 0 },
	{ "4Gix", -EINVAL, 0 },
};

static void test_size_parse(void **state)
{
	const struct size_case *c = *state;
	uint64_t bytes = 0;

	assert_int_equal(afs_size_parse(c->name, &bytes), c->rc);
	assert_int_equal(bytes, c->bytes);
}

static const struct duration_case {
	const char *name; /* the text */
	int rc;
	int64_t ms;
} duration_cases[] = {
	{ "0", 0, 0 },
	{ "250ms", 0, 250 },
	{ "90s", 0, 90000 },
	{ "1h30m", 0, 5400000 },
	{ "1.5 H", 0, 5400000 },
	{ "1w 1d", 0, 691200000 },
	{ "99999999999999999999999d", -ERANGE, 0 },
	{ "", -EINVAL, 0 },
	{ "7", -EINVAL, 0 },
	{ "1h30", -EINVAL, 0 },
	{ "-1s", -EINVAL, 0 },
	{ "1e3s", -EINVAL, 0 },
	{ "2months", -EINVAL, 0 },
};

static void test_duration_parse(void **state)
{
	const struct duration_case *c = *state;
	int64_t ms = 0;

	assert_int_equal(afs_duration_parse(c->name, &ms), c->rc);
	assert_int_equal(ms, c->ms);
}

int main(void)
{
	return RUN_ROWS(size_cases, test_size_parse) + RUN_ROWS(duration_cases, test_duration_parse);
}
