#include "decode/warnings.h"

#include <mutex>
#include <utility>

#include "cucim/decode/decoders.h"
#include "support/per_process.h"

namespace cucim {
namespace {

struct Warnings {
  std::mutex mutex;
  std::vector<std::string> messages;
};

}  // namespace

void warn(std::string message) {
  auto& [mutex, messages] = per_process<Warnings>();
  const std::lock_guard lock(mutex);
  messages.push_back(std::move(message));
}

std::vector<std::string> take_warnings() {
  auto& [mutex, messages] = per_process<Warnings>();
  const std::lock_guard lock(mutex);
  return std::exchange(messages, {});
}

}  // namespace cucim
