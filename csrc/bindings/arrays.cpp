#include "bindings/arrays.hpp"

#include "ops/rows.hpp"

namespace pyrnn::bindings {
namespace {

std::string describe(std::span<const Index> shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ", ") + (size == kAny ? "any" : std::to_string(size));
  return "(" + text + ")";
}

}  // namespace

void refuse(const char* name, const std::string& problem) { throw py::value_error(name + (" " + problem)); }

py::array checked_array(py::handle object, const char* name, const py::dtype& type, std::span<const Index> shape,
                        bool written) {
  if (!py::isinstance<py::array>(object)) throw py::type_error(name + std::string(" must be a NumPy array"));
  auto array = py::reinterpret_borrow<py::array>(object);
  if (!array.dtype().is(type) && !array.dtype().equal(type)) {
    throw py::type_error(name +
                         (" must hold " + std::string(py::str(type)) + ", got " + std::string(py::str(array.dtype()))));
  }
  const std::span<const Index> actual(array.shape(), static_cast<std::size_t>(array.ndim()));
  if (!std::ranges::equal(shape, actual, [](Index wanted, Index size) { return wanted == kAny || wanted == size; })) {
    refuse(name, "must have shape " + describe(shape) + ", got " + describe(actual));
  }
  if (written && !array.writeable()) refuse(name, "must be writeable");
  if (array.size() == 0) return array;
  const Index item = array.itemsize(), last = array.ndim() - 1;
  bool aligned = reinterpret_cast<std::intptr_t>(array.data()) % item == 0;
  for (Index axis = 0; axis < last; ++axis)
    aligned = aligned && (array.shape(axis) == 1 || array.strides(axis) % item == 0);
  if (!aligned || (last >= 0 && array.shape(last) > 1 && array.strides(last) != item))
    refuse(name, "must be aligned, with a contiguous last axis");
  return array;
}

std::vector<Index> lengths_of(py::handle object, const char* name) {
  const std::span<const std::int64_t> lengths = elements<const std::int64_t>(object, name, {kAny});
  if (std::ranges::any_of(lengths, [](Index length) { return length < 0; })) refuse(name, "must not be negative");
  return {lengths.begin(), lengths.end()};
}

Index checked_total(std::span<const Index> lengths) {
  Index total = 0;
  for (const Index length : lengths) total = checked_product(total + checked_product(length, 1), 1);
  return total;
}

std::vector<Range> ranges(py::handle lengths_array, const char* name, Index rows) {
  const std::vector<Index> lengths = lengths_of(lengths_array, name);
  const Index total = checked_total(lengths);
  if (rows != kAny && total != rows) refuse(name, "must add up to " + std::to_string(rows));
  return ranges_of(lengths);
}

void check_ids(std::span<const Id> ids, const char* name, Id lowest, Index limit) {
  for (const Id id : ids) {
    if (id < lowest || id >= limit)
      refuse(name, "must be below " + std::to_string(limit) + ", got " + std::to_string(id));
  }
}

}  // namespace pyrnn::bindings
