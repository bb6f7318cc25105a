#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "fusewright/fusewright.h"

namespace fusewright::python {

/// What Python's `Model` holds: the model, and all that it takes to make it again in another process.
class LoadedModel {
 public:
  /// From a path or bytes. Ctrl-C stops its compilations and loops.
  LoadedModel(nanobind::handle source, Options options);
  /// From what `state` gave.
  explicit LoadedModel(const nanobind::tuple& state);

  /// The model's bytes with its external data, its plan and its options. It refers to no file of the model's.
  nanobind::tuple state() const;

  const Model& model() const { return model_; }
  /// Whether no input or output is a sequence or an optional.
  bool has_only_tensors() const { return has_only_tensors_; }

 private:
  struct Opened {
    std::shared_ptr<Session> session;
    Options options;  ///< With the plan in place of any tuning.
  };

  explicit LoadedModel(Opened opened);
  template <class Read>
  static Opened open(const std::string& source, const Read& read, Options options);
  static Opened open(nanobind::handle source, Options options);
  static Opened open(const nanobind::tuple& state);

  Opened opened_;
  Model model_;
  bool has_only_tensors_;
};

}  // namespace fusewright::python
