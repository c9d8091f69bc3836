// Whether anything but this thread and its pool could touch some memory. Other code need not
// cooperate, since the answers come from the system. Only Linux gives them.
#pragma once

namespace lanewise::devices::cpu {

/// True only if the pool is idle, and every other thread of the process sleeps until one of its
/// threads wakes it, which no signal's handler could. That lasts until the caller wakes or starts
/// one. It takes microseconds for each thread, and so gives false if there are more than
/// `most_sleepers` outside the pool.
bool other_threads_sleep(int most_sleepers);

/// False only if no other process can see the memory at that address.
bool may_be_shared(const void* address);

}  // namespace lanewise::devices::cpu
