/* What a sandbox, a server and an operator can give the proxy. */
#include "base/json.h"
#include "fuzz.h"
#include "sandbox/egress/http_message.h"
#include "sandbox/egress/rules.h"
#include "sandbox/egress/tls_hello.h"

static void check_canonical(const struct afs_target *target)
{
	struct afs_target again;

	g_assert(afs_target_parse(afs_bytes_of_text(target->host), &again));
	g_assert(g_str_equal(again.host, target->host) && again.port == 0);
}

/* A body ends at the same place whether it comes at once or byte by byte. */
static void check_body(struct afs_http_body start, struct afs_bytes input)
{
	struct afs_http_body whole = start, piecemeal = start;
	ssize_t expected = afs_http_body_take(&whole, input), at = 0;

	for (size_t end = 1; end <= input.size && at >= 0; end++) {
		ssize_t taken = afs_http_body_take(&piecemeal, afs_bytes_at(input.data + at, end - at));

		at = taken < 0 ? taken : at + taken;
	}
	g_assert(at == expected);
}

/* What is passed on must mean to the next proxy what it meant to this one. */
FUZZ_TARGET(http_request)
{
	AFS_AUTO(afs_http_request) *request = NULL;
	AFS_AUTO(afs_http_request) *again = NULL;
	struct afs_error err;
	int size = afs_http_request_parse(input, &request, &err);

	if (size <= 0)
		return;
	check_canonical(&request->target);
	check_body(request->body, afs_bytes_at(input.data + size, input.size - size));

	g_autofree char *head = afs_http_request_head(request, true, NULL);

	if (strlen(head) > AFS_HTTP_HEAD_BYTES_MAX)
		return;
	g_assert(afs_http_request_parse(afs_bytes_of_text(head), &again, &err) == (int)strlen(head));
	g_assert(g_str_equal(again->target.host, request->target.host) &&
		 again->target.port == request->target.port);
	g_assert(again->body.state == request->body.state &&
		 again->body.left_bytes == request->body.left_bytes);
}

FUZZ_TARGET(http_response)
{
	g_autofree char *head = NULL;
	struct afs_error err;
	unsigned status = 0;

	if (afs_http_response_parse(input, &status, &head, &err) > 0)
		g_assert(strstr(head, "\r\n\r\n") == head + strlen(head) - 4);
}

FUZZ_TARGET(tls_hello)
{
	struct afs_target name;

	if (afs_tls_hello_parse(input, &name) == AFS_HELLO_READ && name.host[0])
		check_canonical(&name);
}

/* Whatever a rule allows, the same rule as a denial forbids. */
FUZZ_TARGET(network_rule)
{
	g_autofree char *text = g_strndup((const char *)input.data, input.size);
	g_autofree char *pattern = g_strndup(text, strcspn(text, "@"));
	g_autoptr(json_t) network =
		json_pack("{s:[o], s:[o]}", "allow", afs_json_text(text), "deny", afs_json_text(pattern));
	AFS_AUTO(afs_rules) *rules = NULL;
	struct afs_refusal refusal;
	struct afs_error err;

	if (afs_rules_new(network, &rules, &err) < 0)
		return;

	struct afs_target target = g_array_index(rules->allow, struct afs_rule, 0).target;

	target.port = target.port ?: AFS_PORT_HTTPS;
	g_assert(!afs_rules_judge_name(rules, &target, &refusal));
}
