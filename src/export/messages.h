// What exported code says when it fails or prints.
#pragma once

#include <string>
#include <string_view>

#include "ir/site.h"

namespace lanewise::exporting {

/// "norm.py:14: in kernel 'rms_norm': ". It leaves out the folder, which is the author's own.
std::string describe_place(const SourceSpan& span, std::string_view kernel);

struct Message {
  std::string_view status;  ///< A `lanewise_status`.
  /// `{3}` stands for detail 3 as an integer, and a letter as in `{3:f}` gives another type:
  /// `b`ool, `u`nsigned, `f`loat or `d`ouble. Other braces are doubled.
  std::string text;
};

Message message_of(const ir::Function& function, const ir::Site& site);

}  // namespace lanewise::exporting
