/* Takes secrets out of text: those it was told of, and those that it knows by their shape or their label.
 * Threads: one at a time. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"

struct afs_redactor;

struct afs_redactor *afs_redactor_new(void);
/* Remembers value if name suggests a secret, and whatever in value looks like one. */
void afs_redactor_learn(struct afs_redactor *redactor, const char *name, const char *value);
/* Valid UTF-8 of at most limit bytes, made from no more than the first limit bytes of text. The rest serves
 * to recognise a secret that the cut would split. Whatever looks like a secret in source, which may be
 * NULL, is one here too. The caller frees it. */
char *afs_redact(const struct afs_redactor *redactor, const char *source, struct afs_bytes text,
		 size_t limit);
/* For text that must stay useful: a flag for each byte of what it was told of, or what has a key's shape.
 * size is not 0. The caller frees it. */
bool *afs_redactor_find_keys(const struct afs_redactor *redactor, const char *text, size_t size);
void afs_redactor_free(struct afs_redactor *redactor);
