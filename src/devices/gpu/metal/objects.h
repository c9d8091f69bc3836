// Objective-C objects and messages from plain C++, through the language's runtime library.
#pragma once

#include <memory>
#include <string>

#include "support/scopes.h"

namespace lanewise::devices::gpu::metal {

using Object = void*;
using Unsigned = unsigned long;  ///< `NSUInteger`

void* find_selector(const char* name);
/// `objc_msgSend`, which must be called as if it had the method's own type.
void* message_sender();

/// The arguments must have exactly the types that the method declares. A result is a scalar.
template <typename Result = Object, typename... Arguments>
Result send(Object receiver, const char* selector, Arguments... arguments) {
  using Method = Result (*)(Object, void*, Arguments...);
  return reinterpret_cast<Method>(message_sender())(receiver, find_selector(selector),
                                                    arguments...);
}

/// Throws a Device error if there is no such class.
Object find_class(const char* name);

struct Release {
  void operator()(Object object) const { send<void>(object, "release"); }
};
/// Takes over the result of a method whose name begins with `new`, `copy` or `retain`.
using Owned = std::unique_ptr<void, Release>;

/// Every other result lives until the thread's innermost pool dies. Our threads have no other.
class AutoreleasePool : Immovable {
 public:
  AutoreleasePool();
  ~AutoreleasePool();

 private:
  void* token_;
};

/// To and from `NSString`.
Object to_string_object(const std::string& text);
std::string text_of(Object string);
/// What an `NSError` says. It may be null.
std::string describe_error(Object error);

}  // namespace lanewise::devices::gpu::metal
