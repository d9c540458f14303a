#pragma once

#include "module.h"

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "feedline/batch.h"

namespace feedline::python {

inline int numpy_type(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::kBool: return NPY_BOOL;
    case DType::kI8: return NPY_INT8;
    case DType::kI16: return NPY_INT16;
    case DType::kI32: return NPY_INT32;
    case DType::kI64: return NPY_INT64;
    case DType::kU16: return NPY_UINT16;
    case DType::kU32: return NPY_UINT32;
    case DType::kU64: return NPY_UINT64;
    case DType::kF16: return NPY_FLOAT16;
    case DType::kBF16: return NPY_UINT16;  // numpy has no bfloat16, so those arrive as their bits
    case DType::kF32: return NPY_FLOAT32;
    case DType::kF64: return NPY_FLOAT64;
    default: return NPY_UINT8;
  }  // clang-format on
}

inline Ref array(void* data, std::span<const int64_t> shape, DType dtype, const Ref& owner) {
  Ref made(PyArray_SimpleNewFromData(static_cast<int>(shape.size()), shape.data(), numpy_type(dtype), data));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(made.get()), Ref(owner).release()) != 0)
    throw PythonError();
  return made;
}

/// An object that keeps a batch's memory alive.
inline Ref owner_of(const Batch& batch) {
  auto memory = std::make_unique<std::shared_ptr<void>>(batch.memory);
  Ref capsule(PyCapsule_New(memory.get(), nullptr, [](PyObject* self) {
    delete static_cast<std::shared_ptr<void>*>(PyCapsule_GetPointer(self, nullptr));
  }));
  [[maybe_unused]] const auto* now_the_capsules = memory.release();
  return capsule;
}

/// Turns the batches of one stage into dicts, whose arrays share the batch's memory.
class DictMaker {
 public:
  /// `ragged` is the class of ragged outputs. Each array goes through `convert`, unless that is None.
  DictMaker(Ref ragged, Ref convert) : ragged_(std::move(ragged)), convert_(std::move(convert)) {}

  Ref make(const Batch& batch) {
    const Ref owner = owner_of(batch);
    Ref dict(PyDict_New());
    for (size_t index = 0; index < batch.tensors.size(); ++index) {
      if (index == keys_.size()) keys_.push_back(to_python(batch.tensors[index].name));
      const Ref value = value_of(batch.tensors[index], owner);
      if (PyDict_SetItem(dict.get(), keys_[index].get(), value.get()) != 0) throw PythonError();
    }
    return dict;
  }

 private:
  Ref converted(Ref array) const {
    if (convert_.get() == Py_None) return array;
    return Ref(park_at_exit([&] { return PyObject_CallFunctionObjArgs(convert_.get(), array.get(), nullptr); }));
  }

  Ref value_of(const Tensor& tensor, const Ref& owner) const {
    Ref value = array(tensor.data, tensor.shape, tensor.dtype, owner);
    if (tensor.shape.empty()) return Ref(PyObject_CallMethod(value.get(), "item", nullptr));  // an int or a bool
    value = converted(std::move(value));
    const bool text = tensor.dtype == DType::kStr || tensor.dtype == DType::kBytes;
    std::string_view kind = text ? name_of(tensor.dtype) : "array";
    for (auto level = tensor.offsets.rbegin(); level != tensor.offsets.rend(); ++level, kind = "array") {
      const Ref offsets = converted(array(level->data(), std::array{std::ssize(*level)}, DType::kI64, owner));
      const Ref arguments = to_python(std::tuple(value, offsets, kind));
      value = Ref(park_at_exit([&] { return PyObject_CallObject(ragged_.get(), arguments.get()); }));
    }
    return value;
  }

  Ref ragged_;
  Ref convert_;
  std::vector<Ref> keys_;
};

}  // namespace feedline::python
