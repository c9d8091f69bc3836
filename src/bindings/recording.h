// While a graph is recording on a thread, that thread's launches join it instead of running.
#pragma once

#include "bindings/call.h"

namespace lanewise::bindings {

bool is_recording();

/// Only while `is_recording()`. The binding's owners must keep all of its tensors alive.
void record(Binding binding);

/// Throws a Launch error while recording. `action` completes "a graph cannot record ...".
void refuse_while_recording(const char* action);

/// For the host, before it reads or writes a tensor. Throws a Launch error if this would go
/// ahead of a launch that has been recorded in the open `with` block, and that it conflicts with.
void check_host_access(const runtime::View& view, ir::ParameterUse use);

/// For the host, once it has given a tensor its contents. It does so only once, so if a launch of
/// the open `with` block writes the tensor, the graph must put the contents back at each run.
void note_host_fill(const runtime::Tensor& tensor);

}  // namespace lanewise::bindings
