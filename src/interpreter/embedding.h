// What the core needs of the interpreter that it lives in.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

/// The thread on which Python runs signal handlers.
inline unsigned long main_thread = 0;

/// Gives the core the interpreter's lock, signals, output and exceptions.
void embed();

/// Gives the devices their way to machine code and to the disk cache, which leads through Python.
void install_loaders();

/// Acts on any change to `LANEWISE_DEVICE` and `LANEWISE_CPU`.
void follow_environment();

}  // namespace lanewise::interpreter
