// For `ferrule exec`. glibc's loader asks this library about each file that it looks for (see rtld-audit in its
// manual), before any RPATH counts, and also for a dlopen of a full path.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

// With any version, and with the hash that auditwheel puts after a hyphen.
static int is_onnxruntime(const char* path) {
  static const char kName[] = "libonnxruntime";
  const char* slash = strrchr(path, '/');
  const char* file = slash != NULL ? slash + 1 : path;
  if (strncmp(file, kName, strlen(kName)) != 0) return 0;
  const char* rest = file + strlen(kName);
  if (*rest == '-') rest += 1 + strspn(rest + 1, "0123456789abcdef");
  return strncmp(rest, ".so", 3) == 0;
}

EXPORTED unsigned la_version(unsigned version) {
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char* la_objsearch(const char* name, uintptr_t* cookie, unsigned stage) {
  (void)cookie;
  char* library = getenv("FERRULE_EXEC_LIBRARY");
  return stage == LA_SER_ORIG && library != NULL && is_onnxruntime(name) ? library : (char*)name;
}

EXPORTED unsigned la_objopen(struct link_map* loaded, Lmid_t space, uintptr_t* cookie) {
  (void)space;
  (void)cookie;
  const char* library = getenv("FERRULE_EXEC_LIBRARY");
  const char* mark = getenv("FERRULE_EXEC_MARK");
  if (library == NULL || mark == NULL || strcmp(loaded->l_name, library) != 0) return 0;
  // A descendant may outlive the command, whose process id then names another's file.
  char target[32] = {0};
  static const char kTarget[] = "/memfd:ferrule ";
  if (readlink(mark, target, sizeof target - 1) < 0 || strncmp(target, kTarget, strlen(kTarget)) != 0) return 0;
  const int file = open(mark, O_WRONLY | O_CLOEXEC);
  if (file >= 0) {
    (void)!write(file, "1", 1);
    close(file);
  }
  return 0;
}
