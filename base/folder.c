#include "base/folder.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/file.h>

#include "base/fd.h"

int folder_claim(const char *path, const char *owner, const char *flag, int *out, struct error *err)
{
	bool usable = g_mkdir_with_parents(path, 0700) == 0 && access(path, W_OK) == 0;
	AUTO_CLOSE int fd = usable ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd < 0)
		return error_set(err, -EIO, "cannot use the folder %s: %s; choose another %s", path,
				 g_strerror(errno), flag);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(err, -EBUSY,
				 "another %s is using %s; stop it, or choose another %s", owner,
				 path, flag);
	*out = take_fd(&fd);
	return 0;
}
