/* Positions among keys, which sort bytewise. The caller frees each result. */
#pragma once

/* The least text that sorts after key. */
char *afs_key_successor(const char *key);
/* The least text that sorts after all that is in directory, which ends in '/' or is "" for the bucket. */
char *afs_key_end_of(const char *directory);
/* Where a listing of a directory goes on after key: past all that is inside, if key ends in '/'. */
char *afs_key_past(const char *key);
/* What a listing must start after, so that position is about the first thing that it can give. */
char *afs_key_before(const char *position);
