#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/json.h"
#include "sandbox/audit/capture.h"

static json_t *report_on(const GString *out, const GString *errors, GRand *random)
{
	AFS_AUTO(afs_capture) *capture = afs_capture_new();
	const GString *texts[] = { out, errors };
	json_t *result = json_object();

	for (enum afs_stream i = 0; i < AFS_STREAMS; i++)
		for (size_t at = 0, size; texts[i] && at < texts[i]->len; at += size) {
			size = (size_t)g_rand_int_range(random, 1, 3000);
			size = MIN(size, texts[i]->len - at);
			afs_capture_add(capture, i, afs_bytes_at(texts[i]->str + at, size));
		}
	afs_capture_report(capture, result);
	return result;
}

static const char *text_of(const json_t *result, const char *key)
{
	return json_string_value(json_object_get(result, key));
}

static GString *numbered_lines(int count, int error_every)
{
	GString *text = g_string_new(NULL);

	for (int n = 1; n <= count; n++)
		g_string_append_printf(text, "%d%s\n", n, n % error_every ? "" : " ERROR");
	return text;
}

/* Lines and notes must account for every line, in order. Returns how many there are of both. */
static int check_accounts(const char *text, int count, int error_every)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	long next = 1;
	int shown = 0, errors = 0;

	for (; lines[shown] && *lines[shown]; shown++)
		if (g_str_has_prefix(lines[shown], "[... ")) {
			assert_true(next > 1 && *lines[shown + 1]);
			next += strtol(lines[shown] + strlen("[... "), NULL, 10);
		} else {
			assert_int_equal(strtol(lines[shown], NULL, 10), next++);
			errors += g_str_has_suffix(lines[shown], "ERROR");
		}
	assert_int_equal(next, count + 1);
	assert_true(errors >= MIN(count / error_every, 30));
	return shown;
}

static void test_any_two_streams_fit_and_add_up(void **state G_GNUC_UNUSED)
{
	static const int counts[] = { 0, 1, 200, 249, 250, 251, 499, 500, 501, 502, 700, 3000 };
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (size_t i = 0; i < G_N_ELEMENTS(counts) * G_N_ELEMENTS(counts); i++) {
		int first = counts[i / G_N_ELEMENTS(counts)], second = counts[i % G_N_ELEMENTS(counts)];
		int every = g_rand_int_range(random, 1, 1 << g_rand_int_range(random, 1, 10));
		g_autoptr(GString) out = numbered_lines(first, every);
		g_autoptr(GString) errors = numbered_lines(second, every);
		g_autoptr(json_t) result = report_on(out, errors, random);
		bool too_many = first + second > AFS_CAPTURE_LINES;

		assert_true(check_accounts(text_of(result, "stdout"), first, every) +
				    check_accounts(text_of(result, "stderr"), second, every) <=
			    AFS_CAPTURE_LINES);
		assert_int_equal(json_is_true(json_object_get(result, "truncated")), too_many);
		assert_int_equal(json_integer_value(json_object_get(result, "stdout_lines")), first);
		assert_int_equal(json_integer_value(json_object_get(result, "stderr_bytes")), errors->len);
		if (!too_many)
			assert_string_equal(text_of(result, "stdout"), out->str);
	}
}

static void test_a_long_line_is_cut_between_characters(void **state G_GNUC_UNUSED)
{
	static const char *const fillers[] = { "x", "€", "\xff" };
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (size_t i = 0; i < G_N_ELEMENTS(fillers); i++)
		for (size_t size = AFS_CAPTURE_LINE_BYTES - 3; size < AFS_CAPTURE_LINE_BYTES + 3; size++) {
			g_autoptr(GString) line = g_string_new(NULL);

			while (line->len < size)
				g_string_append(line, fillers[i]);

			bool fits =
				line->len < AFS_CAPTURE_LINE_BYTES && g_utf8_validate(line->str, -1, NULL);
			g_autoptr(json_t) result = report_on(line, NULL, random);
			const char *text = text_of(result, "stdout");

			assert_in_range(strlen(text), AFS_CAPTURE_LINE_BYTES - 8, AFS_CAPTURE_LINE_BYTES - 1);
			assert_int_equal(g_str_equal(text, line->str), fits);
			assert_int_equal(json_is_false(json_object_get(result, "truncated")), fits);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_two_streams_fit_and_add_up),
		cmocka_unit_test(test_a_long_line_is_cut_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
