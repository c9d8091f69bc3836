#include "devices/gpu/metal/objects.h"

#include "devices/gpu/library.h"
#include "runtime/threads.h"
#include "support/error.h"
#include "support/text.h"

namespace lanewise::devices::gpu::metal {
namespace {

struct Runtime {
  static const Runtime& get() { return runtime::immortal<Runtime>(); }

  gpu::Library library{"LANEWISE_OBJC_LIBRARY", {"/usr/lib/libobjc.A.dylib"}, "Metal needs macOS."};
  void* send = library.find("objc_msgSend");
  gpu::Function<Object(const char*)> get_class{library, "objc_getClass"};
  gpu::Function<void*(const char*)> register_name{library, "sel_registerName"};
  gpu::Function<void*()> push_pool{library, "objc_autoreleasePoolPush"};
  gpu::Function<void(void*)> pop_pool{library, "objc_autoreleasePoolPop"};
};

}  // namespace

void* find_selector(const char* name) {
  return Runtime::get().register_name(name);
}

void* message_sender() {
  return Runtime::get().send;
}

Object find_class(const char* name) {
  if (Object found = Runtime::get().get_class(name)) return found;
  throw Error(ErrorKind::Device, concat("this system has no class ", name));
}

AutoreleasePool::AutoreleasePool() : token_(Runtime::get().push_pool()) {}

AutoreleasePool::~AutoreleasePool() {
  Runtime::get().pop_pool(token_);
}

Object to_string_object(const std::string& text) {
  return send(find_class("NSString"), "stringWithUTF8String:", text.c_str());
}

std::string text_of(Object string) {
  const char* text = string != nullptr ? send<const char*>(string, "UTF8String") : nullptr;
  return text != nullptr ? text : "";
}

std::string describe_error(Object error) {
  return error != nullptr ? text_of(send(error, "localizedDescription")) : "no reason was given";
}

}  // namespace lanewise::devices::gpu::metal
