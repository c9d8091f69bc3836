#include "devices/emulated/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <span>
#include <system_error>
#include <tuple>
#include <vector>

#include "support/lists.h"
#include "support/text.h"

namespace lanewise::devices::emulated {
namespace {

constexpr int kProgramDescriptor = 5;
constexpr int kLifelineDescriptor = 6;

Error cannot_start(int code) {
  return {ErrorKind::Device,
          concat("the emulator did not start: ", std::generic_category().message(code))};
}

#ifdef __linux__
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC;
constexpr int kSendFlags = MSG_NOSIGNAL;
Descriptor make_file_in_memory() {
  return Descriptor(memfd_create("lanewise", MFD_CLOEXEC));
}
#else
constexpr int kSocketType = SOCK_STREAM;
constexpr int kSendFlags = 0;
Descriptor make_file_in_memory() {
  throw Error(ErrorKind::Device, "QEMU's user mode runs only on Linux");
}
#endif

std::pair<Descriptor, Descriptor> make_sockets() {
  std::array ends{-1, -1};
  if (socketpair(AF_UNIX, kSocketType, 0, ends.data()) != 0) throw cannot_start(errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

struct Inherited {
  const Descriptor& ours;
  int theirs;
};

/// The child gets a process group of its own, so that Ctrl-C at a terminal reaches only us.
pid_t spawn(std::vector<std::string> command, std::span<const Inherited> files) {
  // Moved clear of the child's numbers, so that putting one in place cannot close another.
  const auto copies = mapped(files, [](const Inherited& file) {
    return Descriptor(fcntl(file.ours.number(), F_DUPFD_CLOEXEC, kLifelineDescriptor + 1));
  });
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<char*, 1> environment{};  // QEMU would take settings from it.

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (std::size_t at = 0; at < files.size(); ++at) {
    posix_spawn_file_actions_adddup2(&actions, copies[at].number(), files[at].theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGIO);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t id = 0;
  const int code =
      posix_spawn(&id, arguments[0], &actions, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw cannot_start(code);
  return id;
}

std::string first_line(const Descriptor& file) {
  std::array<char, 400> text{};
  const ssize_t length = pread(file.number(), text.data(), text.size(), 0);
  const std::string_view read(text.data(), std::max<ssize_t>(length, 0));
  return std::string(read.substr(0, read.find('\n')));
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) throw cannot_start(errno);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Process::Process(const Processor& processor, const std::string& program)
    : device_(processor.name), memory_(make_file_in_memory()), messages_(make_file_in_memory()) {
  const Descriptor file = make_file_in_memory();
  if (write(file.number(), program.data(), program.size()) != std::ssize(program)) {
    throw cannot_start(errno);
  }
  Descriptor far_socket;
  Descriptor far_lifeline;
  std::tie(socket_, far_socket) = make_sockets();
  std::tie(lifeline_, far_lifeline) = make_sockets();
  const std::array files{
      Inherited{messages_, STDOUT_FILENO},      Inherited{messages_, STDERR_FILENO},
      Inherited{far_socket, kSocketDescriptor}, Inherited{memory_, kMemoryDescriptor},
      Inherited{file, kProgramDescriptor},      Inherited{far_lifeline, kLifelineDescriptor}};
  id_ = spawn({find_emulator(processor), "-cpu", processor.model,
               concat("/proc/self/fd/", kProgramDescriptor)},
              files);
  // When our end closes, the emulator gets SIGIO, which ends it.
  fcntl(far_lifeline.number(), F_SETOWN, id_);
  fcntl(far_lifeline.number(), F_SETFL, O_ASYNC);
}

Process::~Process() {
  reap();
}

int Process::reap() {
  int status = 0;
  const pid_t id = std::exchange(id_, 0);
  // If someone else has waited for it, its number may be another process's by now.
  if (id == 0 || waitpid(id, &status, WNOHANG) != 0) return status;
  kill(id, SIGKILL);
  while (waitpid(id, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

Error Process::describe_end() {
  const int status = reap();
  const std::string said = first_line(messages_);
  // QEMU's own failures may end in the same signal, but it says something else of them.
  const bool faulted = WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV &&
                       (said.empty() || said.find("target signal") != std::string::npos);
  return {ErrorKind::Device,
          concat("the emulator of device '", device_, "' ",
                 WIFSIGNALED(status) ? concat("was ended by signal ", WTERMSIG(status))
                                     : concat("exited with status ", WEXITSTATUS(status)),
                 said.empty() ? "" : ": ", said),
          {},
          faulted ? "If the kernel has bounds=\"off\", remove that to find the stray access."
                  : "The next launch starts another. It takes QEMU 7.2 or later: apt-get install "
                    "qemu-user"};
}

void Process::send(const Request& request) {
  while (::send(socket_.number(), &request, sizeof request, kSendFlags) < 0) {
    if (errno != EINTR) throw describe_end();
  }
}

std::optional<Reply> Process::receive(std::chrono::milliseconds patience) {
  pollfd watched{.fd = socket_.number(), .events = POLLIN};
  if (poll(&watched, 1, static_cast<int>(patience.count())) <= 0) return std::nullopt;
  Reply reply;
  if (recv(socket_.number(), &reply, sizeof reply, 0) != sizeof reply) throw describe_end();
  return reply;
}

}  // namespace lanewise::devices::emulated
