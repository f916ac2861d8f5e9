#include "store/http.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <glob.h>

#include "base/system.h"

#define MAX_IDLE_CONNECTIONS 32
/* Each connection keeps both buffers. Larger ones save no more system calls than they cost in memory. */
#define BUFFER_SIZE (256L * 1024)
#define MAX_ERROR_SIZE (64 * AFS_KIB)
/* Less than this is not progress, so that a trickle cannot hold a call for ever. */
#define PROGRESS_BYTES 1024

struct afs_http {
	char *ca_bundle;
	bool bypass_proxy;
	GMutex lock;
	GQueue idle; /* lock; of CURL, each with its own connection, the most recently used first */
};

struct exchange {
	const struct afs_http_request *request;
	CURL *curl;
	uint8_t *data;
	size_t size, capacity;
	curl_off_t moved;
	int64_t moved_ms;
	bool too_long;
	char detail[CURL_ERROR_SIZE];
};

struct afs_http *afs_http_new(const char *ca_bundle, bool bypass_proxy)
{
	struct afs_http *http = g_new0(struct afs_http, 1);

	http->ca_bundle = g_strdup(ca_bundle);
	http->bypass_proxy = bypass_proxy;
	g_mutex_init(&http->lock);
	return http;
}

void afs_http_free(struct afs_http *http)
{
	if (!http)
		return;
	g_queue_clear_full(&http->idle, curl_easy_cleanup);
	g_mutex_clear(&http->lock);
	g_free(http->ca_bundle);
	g_free(http);
}

bool afs_is_endpoint(GUri *uri)
{
	const char *const schemes[] = { "http", "https", NULL };
	const char *host = uri ? g_uri_get_host(uri) : NULL;

	return host && *host && !host[strspn(host, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-._:")] &&
	       g_strv_contains(schemes, g_uri_get_scheme(uri)) && !g_uri_get_userinfo(uri) &&
	       !g_uri_get_query(uri) && !g_uri_get_fragment(uri);
}

bool afs_host_is_loopback(const char *host)
{
	return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
	       (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

void afs_http_reply_clear(struct afs_http_reply *reply)
{
	g_clear_pointer(&reply->headers, g_hash_table_unref);
	g_clear_pointer(&reply->body, g_bytes_unref);
}

static long status_of(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

/* With a Content-Length, the first allocation is the only one. */
static bool make_room(struct exchange *exchange, size_t needed)
{
	uint64_t limit = afs_http_is_success(status_of(exchange->curl)) ? exchange->request->max_reply_size
									: MAX_ERROR_SIZE;
	curl_off_t announced = -1;

	curl_easy_getinfo(exchange->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);

	size_t capacity = announced < 0 ? MIN(2 * needed, limit) : (size_t)announced;
	exchange->too_long = capacity > limit || capacity < needed;

	void *data = exchange->too_long ? NULL : g_try_realloc(exchange->data, capacity);
	if (!data)
		return false;
	exchange->data = data;
	exchange->capacity = capacity;
	return true;
}

static size_t on_data(const char *data, G_GNUC_UNUSED size_t one, size_t size, void *arg)
{
	struct exchange *exchange = arg;

	if (!size ||
	    (exchange->size + size > exchange->capacity && !make_room(exchange, exchange->size + size)))
		return 0;
	memcpy(exchange->data + exchange->size, data, size);
	exchange->size += size;
	return size;
}

/* libcurl calls this at least once a second, also while it resolves and connects. */
static int on_progress(void *arg, G_GNUC_UNUSED curl_off_t to_receive, curl_off_t received,
		       G_GNUC_UNUSED curl_off_t to_send, curl_off_t sent)
{
	struct exchange *exchange = arg;
	int64_t now_ms = afs_system.monotonic_ms();

	if (ABS(received + sent - exchange->moved) >= PROGRESS_BYTES) {
		exchange->moved = received + sent;
		exchange->moved_ms = now_ms;
	}
	return *exchange->request->aborted || now_ms - exchange->moved_ms >= exchange->request->stall_ms;
}

static int on_socket(G_GNUC_UNUSED void *arg, curl_socket_t fd, G_GNUC_UNUSED curlsocktype purpose)
{
	return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

/* Where the system's authorities are also in a folder indexed by hash, OpenSSL reads only the one it needs.
 * Parsing the whole bundle would cost each new connection as much as several round trips. */
static bool has_indexed_authorities(CURL *curl)
{
	char *folder = NULL;
	glob_t found = { 0 };

	if (curl_easy_getinfo(curl, CURLINFO_CAPATH, &folder) != CURLE_OK || !folder)
		return false;

	g_autofree char *pattern = g_build_filename(folder, "????????.0", NULL);
	bool any = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
	globfree(&found);
	return any;
}

static void *start_curl(G_GNUC_UNUSED void *arg)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
	return NULL;
}

static CURL *connection_new(const struct afs_http *http)
{
	static GOnce started = G_ONCE_INIT;

	g_once(&started, start_curl, NULL);

	CURL *curl = curl_easy_init();
	if (!curl)
		return NULL;
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* do not wait for a name lookup that hangs */
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, BUFFER_SIZE);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_SIZE);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, (curl_write_callback)on_data);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
	if (http->bypass_proxy)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (http->ca_bundle)
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	if (http->ca_bundle || has_indexed_authorities(curl))
		curl_easy_setopt(curl, CURLOPT_CAINFO, http->ca_bundle);
	return curl;
}

static CURL *connection_take(struct afs_http *http)
{
	g_mutex_lock(&http->lock);
	CURL *curl = g_queue_pop_head(&http->idle);
	g_mutex_unlock(&http->lock);

	return curl ?: connection_new(http);
}

static void connection_return(struct afs_http *http, CURL *curl)
{
	g_mutex_lock(&http->lock);
	g_queue_push_head(&http->idle, curl);
	CURL *surplus = http->idle.length > MAX_IDLE_CONNECTIONS ? g_queue_pop_tail(&http->idle) : NULL;
	g_mutex_unlock(&http->lock);

	curl_easy_cleanup(surplus);
}

static int check_headers(const GArray *headers, struct afs_error *err)
{
	for (guint i = 0; i < headers->len; i++) {
		const struct afs_field *field = &g_array_index(headers, struct afs_field, i);

		if (!*field->value || strpbrk(field->value, "\r\n"))
			return afs_fail(err, EINVAL, "the %s header may not be empty or have a line break",
					field->name);
	}
	return 0;
}

static struct curl_slist *header_lines(const GArray *headers)
{
	/* Empty ones turn off libcurl's own. Expect would cost a round trip. */
	struct curl_slist *lines = curl_slist_append(NULL, "Expect:");

	lines = curl_slist_append(lines, "Content-Type:");
	for (guint i = 0; i < headers->len; i++) {
		const struct afs_field *field = &g_array_index(headers, struct afs_field, i);
		g_autofree char *line = g_strconcat(field->name, ": ", field->value, NULL);

		lines = curl_slist_append(lines, line);
	}
	return lines;
}

static CURLcode perform(struct exchange *exchange)
{
	const struct afs_http_request *request = exchange->request;
	struct curl_slist *lines = header_lines(request->headers);
	CURL *curl = exchange->curl;

	curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)g_str_equal(request->method, "HEAD"));
	if (g_str_equal(request->method, "PUT") || g_str_equal(request->method, "POST")) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
				 request->body.size ? (const char *)request->body.data : "");
	}
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->detail);

	CURLcode code = curl_easy_perform(curl);

	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
	curl_slist_free_all(lines);
	return code;
}

static int explain_failure(const struct exchange *exchange, CURLcode code, struct afs_error *err)
{
	const char *detail = *exchange->detail ? exchange->detail : curl_easy_strerror(code);
	long os_error = 0;

	switch (code) {
	case CURLE_ABORTED_BY_CALLBACK:
		if (*exchange->request->aborted)
			return afs_fail(err, ECANCELED, "stopped on request");
		return afs_fail(err, EAGAIN, "no answer for %.0f s; check the endpoint and the network",
				(double)exchange->request->stall_ms / 1000);
	case CURLE_WRITE_ERROR:
		if (exchange->too_long)
			return afs_fail(err, EPROTO, "the reply is longer than what was asked for");
		return afs_fail(err, ENOMEM, "the reply does not fit in memory");
	case CURLE_COULDNT_RESOLVE_HOST:
		return afs_fail(err, EAGAIN,
				"cannot resolve the host's name; check the endpoint, the region and DNS");
	case CURLE_COULDNT_CONNECT:
		curl_easy_getinfo(exchange->curl, CURLINFO_OS_ERRNO, &os_error);
		return afs_fail(err, EAGAIN,
				"cannot connect: %s; check the endpoint, and that its server is running",
				os_error ? g_strerror((int)os_error) : detail);
	case CURLE_PEER_FAILED_VERIFICATION:
		return afs_fail(err, EPROTO,
				"the server's certificate is not trusted (%s); check the endpoint, or set "
				"ca_bundle or AWS_CA_BUNDLE to a file with its authority's certificate",
				detail);
	case CURLE_SSL_CACERT_BADFILE:
		return afs_fail(
			err, EPROTO,
			"%s; ca_bundle or AWS_CA_BUNDLE must name a readable file of PEM certificates",
			detail);
	case CURLE_SSL_CONNECT_ERROR:
		return afs_fail(err, EAGAIN,
				"TLS failed (%s); if the server has no TLS, its endpoint starts with http://",
				detail);
	default:
		return afs_fail(err, EAGAIN, "%s; check the endpoint and the network", detail);
	}
}

static struct afs_http_reply take_reply(struct exchange *exchange)
{
	struct afs_http_reply reply = {
		.status = status_of(exchange->curl),
		.headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.body = g_bytes_new_take(g_steal_pointer(&exchange->data), exchange->size),
	};

	for (struct curl_header *header = NULL;
	     (header = curl_easy_nextheader(exchange->curl, CURLH_HEADER, -1, header));)
		g_hash_table_insert(reply.headers, g_ascii_strdown(header->name, -1),
				    g_strdup(header->value));
	return reply;
}

int afs_http_send(struct afs_http *http, const struct afs_http_request *request, struct afs_http_reply *ret,
		  struct afs_error *err)
{
	if (check_headers(request->headers, err) < 0)
		return afs_error_result(err);

	struct exchange exchange = { .request = request,
				     .curl = connection_take(http),
				     .moved_ms = afs_system.monotonic_ms() };
	if (!exchange.curl)
		return afs_fail(err, ENOMEM, "cannot start libcurl");

	CURLcode code = perform(&exchange);
	int rc = 0;

	/* A server may refuse an upload and hang up on the rest of it. */
	bool is_refusal = status_of(exchange.curl) >= 300 && (code == CURLE_SEND_ERROR || exchange.too_long);
	if (code == CURLE_OK || is_refusal)
		*ret = take_reply(&exchange);
	else
		rc = explain_failure(&exchange, code, err);
	g_free(exchange.data);
	connection_return(http, exchange.curl);
	return rc;
}
