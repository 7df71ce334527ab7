// Turns NumPy arrays into the core's views, without copying, after checking everything that a pointer relies on.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "runtime/memory.hpp"

namespace pyrnn::bindings {

namespace py = pybind11;

inline constexpr Index kAny = -1;
using Shape = std::initializer_list<Index>;

[[noreturn]] void refuse(const char* name, const std::string& problem);
/// Checks the type, shape, alignment and that the last axis is contiguous.
py::array checked_array(py::handle object, const char* name, const py::dtype& type, std::span<const Index> shape,
                        bool written);
/// A copy of an int64 vector of lengths, none of them negative.
std::vector<Index> lengths_of(py::handle object, const char* name);
Index checked_total(std::span<const Index> lengths);
/// The rows of sequences that lie end to end. If `rows` is given, they must fill exactly that many.
std::vector<Range> ranges(py::handle lengths, const char* name, Index rows = kAny);
/// Checks that every id is below `limit`, and not below `lowest`.
void check_ids(std::span<const Id> ids, const char* name, Id lowest, Index limit);

/// The member of an enum with this number. Passing the enum itself would cost as much as a small operation.
template <class Enum>
Enum numbered(int number, Enum last) {
  if (number < 0 || number > static_cast<int>(last)) refuse("kind", "is not a member of its enum");
  return static_cast<Enum>(number);
}

template <class T>
py::array checked_shape(py::handle object, const char* name, std::span<const Index> shape) {
  return checked_array(object, name, py::dtype::of<std::remove_const_t<T>>(), shape, !std::is_const_v<T>);
}

template <class T>
py::array checked(py::handle object, const char* name, Shape shape) {
  return checked_shape<T>(object, name, shape);
}

template <class T>
T* data_of(const py::array& array) {
  return static_cast<T*>(const_cast<void*>(array.data()));
}

template <class T>
Matrix<T> matrix(py::handle object, const char* name, Index rows = kAny, Index columns = kAny) {
  const py::array array = checked<T>(object, name, {rows, columns});
  return {{data_of<T>(array), array.strides(0) / kBytes<T>}, array.shape(0), array.shape(1)};
}

template <class T>
Rows<T> optional_matrix(py::handle object, const char* name, Index rows, Index columns) {
  return object.is_none() ? Rows<T>{} : matrix<T>(object, name, rows, columns);
}

/// The elements of a C-contiguous array.
template <class T>
std::span<T> elements_of_shape(py::handle object, const char* name, std::span<const Index> shape) {
  const py::array array = checked_shape<T>(object, name, shape);
  if (!(array.flags() & py::array::c_style)) refuse(name, "must be C-contiguous");
  return {data_of<T>(array), static_cast<std::size_t>(array.size())};
}

template <class T>
std::span<T> elements(py::handle object, const char* name, Shape shape) {
  return elements_of_shape<T>(object, name, shape);
}

template <class T>
T* optional_elements(py::handle object, const char* name, Shape shape) {
  return object.is_none() ? nullptr : elements<T>(object, name, shape).data();
}

/// A new, uninitialised array for the core to write. Large ones use recycled memory, which takes no page faults.
template <class T>
class Output {
 public:
  Output() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a shape is not the array's contents
  explicit Output(Shape shape) : columns_(*(shape.end() - 1)) {
    constexpr Index kRecycledBytes = 16 << 10;
    Index bytes = kBytes<T>;
    for (const Index size : shape) bytes = checked_product(bytes, size);
    if (bytes < kRecycledBytes) {
      object_ = py::array_t<T>(shape);
    } else {
      const py::capsule owner(acquire_memory(bytes), release_memory);
      object_ = py::array_t<T>(shape, owner.get_pointer<T>(), owner);
    }
    data_ = data_of<T>(py::reinterpret_borrow<py::array>(object_));
  }
  /// None, with absent rows, unless `wanted`.
  Output(bool wanted, Shape shape) : Output(wanted ? Output(shape) : Output()) {}

  T* data() const { return data_; }
  Rows<T> rows() const { return {data_, columns_}; }
  const py::object& object() const { return object_; }

 private:
  py::object object_ = py::none();
  T* data_ = nullptr;
  Index columns_ = 0;
};

}  // namespace pyrnn::bindings
