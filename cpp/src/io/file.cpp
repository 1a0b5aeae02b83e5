#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "cucim/error.h"
#include "cucim/io/source.h"
#include "support/text.h"

namespace cucim {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

// Read with pread and never mapped, so that a file that shrinks gives an error and not SIGBUS.
class File final : public Source {
 public:
  File(std::string path, int descriptor, const struct stat& status)
      : path_(std::move(path)), descriptor_(descriptor), status_(status) {}
  File(const File&) = delete;
  ~File() override { close(descriptor_); }

  std::string name() const override { return path_; }
  std::uint64_t size() const override { return status_.st_size; }

  // The change time, unlike the modification time, cannot be set back.
  std::string identity() const override {
    return concat(status_.st_dev, ':', status_.st_ino, ':', status_.st_size, ':',
                  status_.st_ctim.tv_sec, '.', status_.st_ctim.tv_nsec);
  }

  void read(std::uint64_t offset, MutableBytes out) const override {
    while (!out.empty()) {
      const ssize_t count = pread(descriptor_, out.data(), out.size(), off_t(offset));
      if (count == 0) throw ReadError(concat("the file ends before byte ", offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw ReadError(last_error());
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

}  // namespace

std::shared_ptr<Source> open_file(const std::string& path) {
  if (path.find('\0') != path.npos) throw FormatError("a path cannot hold a NUL character");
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

}  // namespace cucim
