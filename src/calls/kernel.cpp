#include "calls/kernel.h"

#include "support/text.h"

namespace lanewise::calls {

void KernelParameter::refuse(const std::string& complaint, const std::string& mend) const {
  throw Error(ErrorKind::Launch, concat("parameter '", name, "' ", complaint), {}, mend);
}

void KernelParameter::refuse_kind(const std::string& found, bool is_list) const {
  constexpr std::array kNeeded{"a bool",
                               "an int",
                               "a float",
                               "a tensor",
                               "a constant, such as an int, float, bool, dtype or function",
                               "a tensor or a number"};
  const char* mend = kind == Kind::Constant && is_list ? "Pass a tuple instead." : "";
  if (kind == Kind::Tensor || kind == Kind::Any) {
    mend = "A tensor is a lw.Tensor, a NumPy array or any object with __dlpack__.";
  }
  refuse(concat("needs ", kNeeded[static_cast<int>(kind)], ", but got ", found), mend);
}

}  // namespace lanewise::calls
