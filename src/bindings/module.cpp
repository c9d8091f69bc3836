#include "bindings/module.h"

NB_MODULE(_core, module) {
  using namespace lanewise::bindings;
  bind_errors(module);
  bind_ir(module);
}
