/* A full disk for the programs that preload this, with no need to mount one. While the file that
 * FULL_DISK_FLAG names exists, a write that would make a file longer fails with ENOSPC. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int lacks_room(int file, off_t end) {
    int earlier_error = errno;
    struct stat status;
    int lacks = access(getenv("FULL_DISK_FLAG"), F_OK) == 0 && fstat(file, &status) == 0 && end > status.st_size;
    errno = lacks ? ENOSPC : earlier_error;
    return lacks;
}

#define REAL(name) \
    static __typeof__(name) *real; \
    if (!real) real = dlsym(RTLD_NEXT, #name)

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    REAL(pwrite);
    return lacks_room(file, offset + length) ? -1 : real(file, bytes, length, offset);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    REAL(pwrite64);
    return lacks_room(file, offset + length) ? -1 : real(file, bytes, length, offset);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset) {
    REAL(pwritev);
    off_t end = offset;
    for (int part = 0; part < count; part++) end += parts[part].iov_len;
    return lacks_room(file, end) ? -1 : real(file, parts, count, offset);
}
