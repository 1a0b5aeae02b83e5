// Letting go of the GIL, and taking it from reading threads.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <exception>
#include <memory>
#include <optional>

#include "cucim/error.h"

namespace cucim::python {

namespace py = pybind11;

// Python before 3.14 ends a daemon thread that wants the GIL at exit by unwinding it, which would
// run our destructors with no GIL. Such a thread sleeps here instead, as it does in later versions.
template <class CallIntoC>
void unless_exiting(CallIntoC call) {
  struct Sentry {
    bool has_returned = false;
    ~Sentry() {
      while (!has_returned) pause();
    }
  } sentry;
  call();
  sentry.has_returned = true;
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() { restore(state_); }

 private:
  // Not inlined, since a destructor may not be unwound even as far as the sentry.
  [[gnu::noinline]] static void restore(PyThreadState* state) {
    unless_exiting([=] { PyEval_RestoreThread(state); });
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

class HeldGil {
 public:
  HeldGil() {
    const bool is_new_to_python = !PyGILState_GetThisThreadState();
    unless_exiting([&] { state_ = PyGILState_Ensure(); });
    // Reading threads last, so they keep their state: making one maps memory, with the GIL held.
    if (is_new_to_python) PyGILState_Ensure();
  }
  HeldGil(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

template <class Action>
auto without_gil(Action action) {
  const ReleasedGil released;
  return action();
}

// A reference that reading threads may copy and drop without holding the GIL.
inline std::shared_ptr<py::object> share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (!Py_IsInitialized()) return;
            const HeldGil gil;
            delete held;
          }};
}

inline PyObject* fetch_error_type = nullptr;  // made as the module loads

// Calls Python for a tile, with the GIL held. What it raises is the tile's fault, a ReadError,
// unless it is a FetchError.
template <class... Arguments>
py::object call_for_tile(const py::object& function, Arguments... arguments) {
  const py::tuple packed = py::make_tuple(arguments...);
  PyObject* result = nullptr;
  unless_exiting([&] { result = PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result) return py::reinterpret_steal<py::object>(result);
  py::error_already_set error;
  if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw error;
  const auto message =
      py::str(error.value()).attr("encode")("utf-8", "backslashreplace").cast<std::string>();
  if (error.matches(fetch_error_type)) throw FetchError(message);
  throw ReadError(message);
}

}  // namespace cucim::python
