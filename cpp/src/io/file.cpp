#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <vector>

#include "cucim/error.h"
#include "cucim/io/source.h"
#include "support/text.h"

namespace cucim {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

// The change time, unlike the modification time, cannot be set back.
std::string identity_of(const struct stat& status) {
  return concat(status.st_dev, ':', status.st_ino, ':', status.st_size, ':', status.st_ctim.tv_sec,
                '.', status.st_ctim.tv_nsec);
}

// Read with pread and never mapped, so that a file that shrinks gives an error and not SIGBUS.
class File final : public Source {
 public:
  File(std::string path, int descriptor, const struct stat& status)
      : path_(std::move(path)), descriptor_(descriptor), status_(status) {}
  File(const File&) = delete;
  ~File() override { close(descriptor_); }

  std::string name() const override { return path_; }
  std::uint64_t size() const override { return status_.st_size; }
  std::string identity() const override { return identity_of(status_); }

  bool is_still(const struct stat& earlier) const {
    struct stat now = {};
    return fstat(descriptor_, &now) == 0 && now.st_nlink > 0 && now.st_ino == earlier.st_ino &&
           now.st_size == earlier.st_size && now.st_mtim.tv_sec == earlier.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == earlier.st_mtim.tv_nsec;
  }

  void read(std::uint64_t offset, MutableBytes out) const override {
    while (!out.empty()) {
      const ssize_t count = pread(descriptor_, out.data(), out.size(), off_t(offset));
      if (count == 0) throw ReadError(concat("the file ends before byte ", offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw FetchError(last_error());
      offset += count;
      out = out.subspan(count);
    }
  }

  void read_scattered(std::uint64_t offset, std::span<const MutableBytes> outs) const override {
    std::vector<iovec> places;
    ssize_t total = 0;
    for (const MutableBytes out : outs) {
      places.push_back({out.data(), out.size()});
      total += out.size();
    }
    // After a short read, reading piece by piece either finishes or says what is wrong.
    if (preadv(descriptor_, places.data(), int(places.size()), off_t(offset)) != total)
      Source::read_scattered(offset, outs);
  }

 private:
  std::string path_;
  int descriptor_;
  struct stat status_;
};

void check_path(const std::string& path) {
  if (path.find('\0') != path.npos) throw FormatError("a path cannot hold a NUL character");
}

std::shared_ptr<File> open_regular_file(const std::string& path) {
  check_path(path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw FormatError(concat("cannot open ", path, ": ", last_error()));
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor);
    throw FormatError(concat("cannot open ", path, ": not a regular file"));
  }
  return std::make_shared<File>(path, descriptor, status);
}

// Descriptors are few, and the program needs most of them for itself.
bool may_keep_open(int files) {
  rlimit limit = {};
  return files <= 512 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         rlim_t(files) <= limit.rlim_cur / 8;
}

class FileReference final : public Source {
 public:
  FileReference(std::string path, const struct stat& status)
      : path_(std::move(path)), status_(status) {}
  ~FileReference() override { files_kept_ -= bool(kept_); }

  std::string name() const override { return path_; }
  std::uint64_t size() const override { return status_.st_size; }
  std::string identity() const override { return identity_of(status_); }

  void read(std::uint64_t offset, MutableBytes out) const override { reopen()->read(offset, out); }
  void read_scattered(std::uint64_t offset, std::span<const MutableBytes> outs) const override {
    reopen()->read_scattered(offset, outs);
  }

 private:
  // A file that is opened this often, as a shard is, stays open.
  static constexpr std::uint64_t kOpeningsBeforeKept = 8;

  std::shared_ptr<File> reopen() const {
    if (is_kept_ && kept_->is_still(status_)) return kept_;
    try {
      std::shared_ptr<File> file = open_regular_file(path_);
      if (file->is_still(status_)) {
        if (++openings_ == kOpeningsBeforeKept && may_keep_open(files_kept_ + 1)) {
          ++files_kept_;
          kept_ = file;
          is_kept_ = true;
        }
        return file;
      }
    } catch (const FormatError& error) {
      throw FetchError(error.what());
    }
    throw FetchError(path_ + " has changed since the slide was opened");
  }

  std::string path_;
  struct stat status_;
  mutable std::atomic<std::uint64_t> openings_{0};
  mutable std::shared_ptr<File> kept_;
  mutable std::atomic<bool> is_kept_{false};
  static inline std::atomic<int> files_kept_{0};
};

}  // namespace

std::shared_ptr<Source> open_file(const std::string& path) { return open_regular_file(path); }

std::shared_ptr<Source> refer_to_file(const std::string& path) {
  check_path(path);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const std::string cause = last_error();
    // A link to nothing stands for bytes that should be there.
    if (errno == ENOENT && lstat(path.c_str(), &status) != 0) return nullptr;
    throw FormatError(concat("cannot open ", path, ": ", cause));
  }
  if (!S_ISREG(status.st_mode))
    throw FormatError(concat("cannot open ", path, ": not a regular file"));
  return std::make_shared<FileReference>(path, status);
}

}  // namespace cucim
