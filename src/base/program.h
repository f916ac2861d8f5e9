/* Our programs are installed side by side. */
#pragma once

/* The path of the one with that name. The caller frees it. */
char *afs_program_path(const char *name);
