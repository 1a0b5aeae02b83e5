#pragma once

#include <string>

namespace cucim {

// Keeps a message for take_warnings(). Any thread may call it.
void warn(std::string message);

}  // namespace cucim
