/* One command, from a client's request to its result and the end of what it left running. */
#include "sandbox/exec/command.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "control/wire.h"

enum {
	/* A process that waits for the mount can outlast SIGKILL. The result does not wait for it. */
	KILL_WAIT_MS = 5000,
	SLOW_STORE_WAIT_MS = 1000,
};

static void free_if_unused(struct afs_exec_command *command)
{
	if (command->client || command->channel || command->commit)
		return;
	g_hash_table_remove(command->service->commands, command);
	event_free(command->timer);
	afs_capture_free(command->capture);
	afs_command_log_free(command->log);
	json_decref(command->options);
	json_decref(command->argv);
	json_decref(command->result);
	g_free(command->workdir);
	g_free(command);
}

static void tell_init(struct afs_exec_command *command, enum afs_frame_type type, uint32_t value)
{
	if (command->channel)
		afs_link_say(command->service->init, type, command->channel, value);
}

static void acknowledge_output(void *arg)
{
	struct afs_exec_command *command = arg;

	if (command->output_unacknowledged)
		tell_init(command, AFS_FRAME_ACK, command->output_unacknowledged);
	command->output_unacknowledged = 0;
}

static void stop_waiting(struct afs_exec_command *command)
{
	if (command->client_waits && command->recorded) {
		command->service->awaited--;
		command->service->active_at_ms = afs_system.monotonic_ms();
	}
	command->client_waits = false;
	acknowledge_output(command);
}

static void send_result(struct afs_exec_command *command, const json_t *result)
{
	g_autofree char *text = json_dumps(result, JSON_COMPACT);

	afs_link_send(
		command->client,
		(struct afs_frame){ .type = AFS_FRAME_RESULT, .size = (uint32_t)strlen(text), .data = text });
	stop_waiting(command);
}

static void set_timer(struct afs_exec_command *command, int64_t after_ms)
{
	struct timeval delay = afs_timeval_of_ms(after_ms);

	event_del(command->timer);
	command->due_ms = after_ms;
	if (after_ms && !command->service->paused) {
		command->due_ms += afs_system.monotonic_ms();
		event_add(command->timer, &delay);
	}
}

void afs_exec_command_set_paused(struct afs_exec_command *command, bool paused)
{
	int64_t left_ms = command->due_ms - (paused ? afs_system.monotonic_ms() : 0);

	if (command->due_ms)
		set_timer(command, MAX(left_ms, 1));
}

static void kill_tree(struct afs_exec_command *command)
{
	if (command->killed || command->stage != STAGE_RUNNING)
		return;
	command->killed = true;
	tell_init(command, AFS_FRAME_KILL, 0);
	set_timer(command, KILL_WAIT_MS);
}

static uint64_t ask_count(const struct afs_exec_config *config, uint64_t (*count)(void *arg))
{
	return count ? count(config->arg) : 0;
}

static void finish(struct afs_exec_command *command, json_t *commit_outcome)
{
	struct afs_exec_service *service = command->service;
	g_autoptr(json_t) result = g_steal_pointer(&command->result);
	AFS_AUTO(afs_capture) *capture = g_steal_pointer(&command->capture);
	struct afs_error err;

	command->stage = STAGE_DONE;
	service->running--;
	json_object_update(result, commit_outcome);
	if (command->recorded && afs_audit_exec_end(service->config.audit, command->argv, capture,
						    json_deep_copy(result), &err) < 0)
		afs_log("%s", err.msg);
	g_clear_pointer(&command->argv, json_decref);
	if (!command->client_waits)
		return;
	afs_capture_report(capture, result);
	if (command->streams) {
		json_object_del(result, "stdout");
		json_object_del(result, "truncated");
	}
	send_result(command, result);
}

static void on_committed(void *arg, json_t *outcome)
{
	struct afs_exec_command *command = arg;

	command->service->store_is_slow = !json_is_true(json_object_get(outcome, "durable"));
	g_clear_pointer(&command->commit, afs_exec_commit_free);
	finish(command, outcome);
	free_if_unused(command);
}

/* status is as from wait(2). problem is NULL if the command ran. */
static void note_end(struct afs_exec_command *command, int status, const char *problem)
{
	const struct afs_exec_config *config = &command->service->config;
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	int exit_code = signal ? AFS_EXIT_SIGNALLED + signal : WEXITSTATUS(status);
	bool out_of_memory =
		exit_code && ask_count(config, config->count_oom_kills) > command->oom_kills_before;
	json_t *denials = config->denials_since ? config->denials_since(config->arg, command->denials_before)
						: json_array();

	set_timer(command, 0);
	command->result = json_pack(
		"{s:s, s:s, s:s?, s:i, s:o, s:b, s:b, s:o, s:I, s:o}", "id", command->id, "session",
		config->session, "traceparent", command->traceparent, "exit_code",
		command->timed_out ? AFS_EXIT_TIMEOUT : exit_code, "signal",
		signal ? json_integer(signal) : json_null(), "timed_out", command->timed_out, "out_of_memory",
		out_of_memory, "error", afs_json_text(problem), "duration_ms",
		(json_int_t)((g_get_monotonic_time() - command->start_us) / G_TIME_SPAN_MILLISECOND),
		"denials", denials);
}

static void end(struct afs_exec_command *command, int status, const char *problem)
{
	struct afs_exec_service *service = command->service;
	/* In an outage, only the first command waits in full. */
	int64_t default_ms = service->store_is_slow ? SLOW_STORE_WAIT_MS : AFS_EXEC_COMMIT_WAIT_DEFAULT_MS;

	note_end(command, status, problem);
	if (command->only_looks) {
		finish(command, NULL);
		return;
	}
	command->stage = STAGE_COMMITTING;
	command->commit = afs_exec_commit_start(&service->config, command->id,
						command->commit_wait_ms ?: default_ms, on_committed, command);
}

static void on_timer(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_exec_command *command = arg;

	if (command->killed) {
		end(command, SIGKILL, NULL);
		return;
	}
	command->timed_out = true;
	kill_tree(command);
}

static void end_unstarted(struct afs_exec_command *command, uint32_t failure)
{
	int code = (int)(failure & AFS_FAILED_ERRNO_MASK);
	const char *program = json_string_value(json_array_get(command->argv, 0));
	/* g_strerror() would keep a text for each number that init makes up. */
	char buffer[128];
	const char *cause = strerror_r(code, buffer, sizeof(buffer));
	g_autofree char *problem = NULL;

	if (failure & AFS_FAILED_WORKDIR)
		problem = g_strdup_printf("cannot enter the directory %s: %s", command->workdir, cause);
	else if (code == EAGAIN)
		problem = g_strdup("the sandbox is at its limit of processes: wait, or raise it with "
				   "'agentfs sandbox update --pids-limit'");
	else
		problem = g_strdup_printf("cannot run %s: %s%s", program, cause,
					  code == ENOENT && strchr(program, ' ') ? " (for a shell, use sh -c)"
										 : "");
	end(command, W_EXITCODE(AFS_EXIT_NOT_RUN, 0), problem);
}

static int hear_output(struct afs_exec_command *command, const struct afs_frame *frame)
{
	struct afs_bytes bytes = afs_bytes_at(frame->data, frame->size);
	bool is_own = command->stage == STAGE_RUNNING;

	if (frame->value >= AFS_STREAMS || frame->size == 0 ||
	    command->output_unacknowledged + frame->size > AFS_WIRE_WINDOW)
		return -EBADMSG;
	command->output_unacknowledged += frame->size;
	if (command->log)
		afs_command_log_add(command->log, frame->value, bytes);
	if (is_own && (!command->builtin || frame->value == AFS_STDERR))
		afs_capture_add(command->capture, frame->value, bytes);
	/* Each frame costs a header, so a client's queue is bounded by a small multiple of the window. */
	if (is_own && command->client_waits && command->streams)
		afs_link_send(command->client, *frame);
	else
		acknowledge_output(command);
	return 0;
}

static void hear_started(struct afs_exec_command *command)
{
	if (!command->detach || !command->client_waits)
		return;

	g_autoptr(json_t) result =
		json_pack("{s:s, s:s, s:i, s:b}", "id", command->id, "session",
			  command->service->config.session, "exit_code", 0, "detached", true);

	send_result(command, result);
}

static void forget_channel(struct afs_exec_command *command)
{
	g_hash_table_remove(command->service->channels, GUINT_TO_POINTER(command->channel));
	command->channel = 0;
	g_clear_pointer(&command->log, afs_command_log_free);
}

int afs_exec_command_hear(struct afs_exec_command *command, const struct afs_frame *frame)
{
	bool running = command->stage == STAGE_RUNNING;

	switch (frame->type) {
	case AFS_FRAME_DATA:
		return hear_output(command, frame);
	case AFS_FRAME_ACK:
		if (frame->value == 0 || frame->value > command->input_unacknowledged)
			return -EBADMSG;
		command->input_unacknowledged -= frame->value;
		if (command->client_waits)
			afs_link_send(command->client,
				      (struct afs_frame){ .type = frame->type, .value = frame->value });
		return 0;
	case AFS_FRAME_STARTED:
		hear_started(command);
		return 0;
	case AFS_FRAME_EXIT:
		if (running)
			end(command, (int)(frame->value & UINT16_MAX), NULL);
		return 0;
	case AFS_FRAME_FAILED:
		if (running)
			end_unstarted(command, frame->value);
		return 0;
	case AFS_FRAME_CLOSE:
		if (running)
			return -EBADMSG;
		forget_channel(command);
		free_if_unused(command);
		return 0;
	default:
		return -EBADMSG;
	}
}

static int read_options(struct afs_exec_command *command, const struct afs_frame *frame)
{
	if (command->options)
		return -EBADMSG;
	command->options = json_loadb(frame->data, frame->size, 0, NULL);
	if (json_unpack(command->options, "{s:I, s:I, s?s, s:b, s:b}", "timeout_ms", &command->timeout_ms,
			"commit_wait_ms", &command->commit_wait_ms, "traceparent", &command->traceparent,
			"detach", &command->detach, "streams", &command->streams) < 0 ||
	    command->timeout_ms < 0 || command->commit_wait_ms < 0)
		return -EBADMSG;
	command->traceparent = command->traceparent ?: command->service->config.traceparent;
	command->commit_wait_ms = MIN(command->commit_wait_ms, AFS_DAY_MS);
	return 0;
}

static int begin(struct afs_exec_command *command, const struct afs_start *start, struct afs_error *err)
{
	struct afs_exec_service *service = command->service;
	const struct afs_exec_config *config = &service->config;
	int64_t default_ms = command->detach ? AFS_NEVER : config->timeout_ms ?: AFS_EXEC_TIMEOUT_DEFAULT_MS;
	int64_t timeout_ms = command->timeout_ms ?: default_ms;

	if (afs_exec_command_launch(command, start, err) < 0)
		return afs_error_result(err);
	command->stage = STAGE_RUNNING;
	command->client_waits = true;
	command->start_us = g_get_monotonic_time();
	command->oom_kills_before = ask_count(config, config->count_oom_kills);
	command->denials_before = ask_count(config, config->count_denials);
	command->capture = afs_capture_new();
	command->log = command->builtin ? NULL : afs_command_log_new(service->logs, command->id);
	service->started += command->recorded;
	service->awaited += command->recorded;
	service->running++;
	set_timer(command, timeout_ms > AFS_NEVER / 2 ? 0 : timeout_ms);
	return 0;
}

static int read_start(struct afs_exec_command *command, const struct afs_frame *frame)
{
	g_autofree struct afs_start *start = afs_start_parse(frame);
	struct afs_error err;

	if (!start || !command->options || command->stage != STAGE_REQUEST)
		return -EBADMSG;
	if (begin(command, start, &err) < 0) {
		g_autoptr(json_t) refusal = afs_control_refusal(&err);

		command->stage = STAGE_DONE;
		send_result(command, refusal);
	}
	return 0;
}

static int on_client_frame(void *arg, const struct afs_frame *frame)
{
	struct afs_exec_command *command = arg;
	struct afs_frame passed = *frame;

	switch (frame->type) {
	case AFS_FRAME_OPTIONS:
		return read_options(command, frame);
	case AFS_FRAME_START:
		return read_start(command, frame);
	case AFS_FRAME_KILL:
		kill_tree(command);
		return 0;
	case AFS_FRAME_DATA:
		command->input_unacknowledged += frame->size;
		if (command->input_unacknowledged > AFS_WIRE_WINDOW)
			return -EBADMSG;
		break;
	case AFS_FRAME_END:
	case AFS_FRAME_SIGNAL:
	case AFS_FRAME_RESIZE:
		break;
	default:
		return -EBADMSG;
	}
	passed.channel = command->channel;
	if (command->stage == STAGE_RUNNING)
		afs_link_send(command->service->init, passed);
	return 0;
}

static void on_client_end(void *arg, G_GNUC_UNUSED int rc)
{
	struct afs_exec_command *command = arg;

	/* Nobody else knows of a command whose caller has died. */
	if (command->client_waits)
		kill_tree(command);
	stop_waiting(command);
	g_clear_pointer(&command->client, afs_link_free);
	free_if_unused(command);
}

void afs_exec_command_accept(struct afs_exec_service *service, int fd)
{
	static const struct afs_link_ops ops = { on_client_frame, acknowledge_output, on_client_end };
	struct afs_exec_command *command = g_new(struct afs_exec_command, 1);

	*command = (struct afs_exec_command){
		.service = service,
		.client = afs_link_new(service->config.base, fd, AFS_WIRE_START_MAX, &ops, command),
		.timer = evtimer_new(service->config.base, on_timer, command),
	};
	g_hash_table_add(service->commands, command);
}

void afs_exec_command_abort(struct afs_exec_command *command)
{
	g_autoptr(json_t) outcome = afs_exec_commit_failure("the sandbox ended first");

	if (command->stage == STAGE_RUNNING)
		note_end(command, SIGKILL, "the sandbox ended while the command ran");
	if (command->result)
		finish(command, outcome);
	forget_channel(command);
	g_clear_pointer(&command->commit, afs_exec_commit_free);
	g_clear_pointer(&command->client, afs_link_free);
	free_if_unused(command);
}
