#include "bindings/module.h"

NB_MODULE(_core, module) {
  using namespace lanewise::bindings;
  bind_ir(module);
}
