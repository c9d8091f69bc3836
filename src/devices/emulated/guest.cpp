#include "devices/emulated/guest.h"

#include "emit/llvm/abi.h"
#include "support/text.h"

namespace lanewise::devices::emulated {
namespace {

static_assert(sizeof(Request) == 64 && sizeof(Reply) == 16);

/// A function that takes a system call's number as its eighth argument. llvmlite has no assembler
/// for other processors, so it is given as machine code.
std::string_view system_call_code(const Target& target) {
  if (target.architecture == "riscv64") {
    return "[2 x i32] [i32 u0x00000073, i32 u0x00008067]";  // ecall; ret
  }
  // mov x8, x7; svc 0; ret
  return "[3 x i32] [i32 u0xAA0703E8, i32 u0xD4000001, i32 u0xD65F03C0]";
}

constexpr std::string_view kFunctions = R"(
define internal void @transfer(i64 %call, ptr %message, i64 %bytes) nounwind {
entry:
  %address = ptrtoint ptr %message to i64
  %socket = load i64, ptr @socket
  br label %attempt
attempt:
  %moved = call i64 @system(i64 %socket, i64 %address, i64 %bytes, i64 0, i64 0, i64 0, i64 0,
                            i64 %call)
  switch i64 %moved, label %measure [i64 -4, label %attempt] ; EINTR
measure:
  %whole = icmp eq i64 %moved, %bytes
  br i1 %whole, label %done, label %quit
quit:
  %exit = load i64, ptr @exit
  call i64 @system(i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 %exit)
  unreachable
done:
  ret void
}

define internal void @exchange(i64 %kind, i64 %value, ptr %request) nounwind {
  %reply = alloca [2 x i64]
  store i64 %kind, ptr %reply
  %second = getelementptr i64, ptr %reply, i64 1
  store i64 %value, ptr %second
  %write = load i64, ptr @write
  call void @transfer(i64 %write, ptr %reply, i64 16)
  %read = load i64, ptr @read
  call void @transfer(i64 %read, ptr %request, i64 64)
  ret void
}

define internal void @report(ptr %task) nounwind {
  %ignored = alloca [8 x i64]
  call void @exchange(i64 1, i64 0, ptr %ignored)
  ret void
}

define internal void @serve() nounwind {
entry:
  %request = alloca [8 x i64]
  br label %next
next:
  %last = phi i64 [ptrtoint (ptr @report to i64), %entry], [%result, %next]
  call void @exchange(i64 0, i64 %last, ptr %request)
  %fields = load {ptr, i64, i64, i64, i64, i64, i64, i64}, ptr %request
  %function = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 0
  %number = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 1
  %a = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 2
  %b = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 3
  %c = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 4
  %d = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 5
  %e = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 6
  %f = extractvalue {ptr, i64, i64, i64, i64, i64, i64, i64} %fields, 7
  %is_system = icmp eq ptr %function, null
  %callee = select i1 %is_system, ptr @system, ptr %function
  %result = call i64 %callee(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 0, i64 %number)
  br label %next
}
)";

}  // namespace

std::string guest_program(const Target& target) {
  const auto constant = [](std::string_view name, auto value) {
    return concat('@', name, " = internal constant i64 ", static_cast<std::int64_t>(value), '\n');
  };
  return concat("@system = internal constant ", system_call_code(target), ", align 4\n",
                constant("socket", kSocketDescriptor), constant("read", SystemCall::Read),
                constant("write", SystemCall::Write), constant("exit", SystemCall::Exit),
                kFunctions, "define void @", emit::llvm::kEntryName,
                "() nounwind {\n  call void @serve()\n  unreachable\n}\n");
}

}  // namespace lanewise::devices::emulated
