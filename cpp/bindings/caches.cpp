#include "bindings.h"
#include "cucim/cache/cache.h"

namespace cucim::python {

void bind_caches(py::module_& module) {
  py::class_<CacheStatistics>(module, "CacheStatistics")
      .def_readonly("tiles", &CacheStatistics::tiles)
      .def_readonly("bytes", &CacheStatistics::bytes)
      .def_readonly("hits", &CacheStatistics::hits)
      .def_readonly("misses", &CacheStatistics::misses);
  module.def("replace_caches", [](int kind, std::uint64_t bytes, std::uint64_t tiles) {
    replace_caches({CacheKind(kind), bytes, tiles});
  });
  module.def("grow_cache", grow_cache);
  module.def("count_cache_use", count_cache_use);
  module.def("cache_statistics", cache_statistics);
}

}  // namespace cucim::python
