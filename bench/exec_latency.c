/* Usage: exec_latency SANDBOX_DIR COUNT COMMAND...
 * Prints how long each of COUNT commands takes for a caller that is already running, in microseconds. */
#include <stdio.h>
#include <stdlib.h>

#include "sandbox/exec/client.h"

int main(int argc, char **argv)
{
	if (argc < 4) {
		fputs("Usage: exec_latency SANDBOX_DIR COUNT COMMAND...\n", stderr);
		return EXIT_FAILURE;
	}
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
		int64_t start_us = g_get_monotonic_time();
		g_autoptr(json_t) result = NULL;
		struct afs_error err = { .msg = "the command failed, or was not durable" };

		if (afs_exec(argv[1], &(struct afs_exec_request){ .argv = argv + 3 }, NULL, &result, &err) <
			    0 ||
		    json_integer_value(json_object_get(result, "exit_code")) ||
		    !json_is_true(json_object_get(result, "durable"))) {
			fprintf(stderr, "exec_latency: %s\n", err.msg);
			return EXIT_FAILURE;
		}
		printf("%" G_GINT64_FORMAT "\n", g_get_monotonic_time() - start_us);
	}
	return EXIT_SUCCESS;
}
