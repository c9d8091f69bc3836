#include "calls/failures.h"

#include "autograd/escapes.h"
#include "front/errors.h"
#include "runtime/launch.h"

namespace lanewise::calls {

std::pair<int, Error> classify(const std::exception_ptr& exception) {
  constexpr int kFirstOther = static_cast<int>(ErrorKind::Interrupted);
  try {
    std::rethrow_exception(exception);
  } catch (const front::TypeError& error) {
    return {kFirstOther, error};
  } catch (const front::ValueError& error) {
    return {kFirstOther + 1, error};
  } catch (const autograd::EscapeError& error) {
    return {kFirstOther + 2, Error(ErrorKind::Launch, error.what(), error.span, error.mend)};
  } catch (const autograd::GradientError& error) {
    return {kFirstOther + 2, Error(ErrorKind::Launch, error.what(), {}, error.mend)};
  } catch (const InternalError& error) {
    return {kFirstOther + 3, Error(ErrorKind::Compile, error.what())};
  } catch (const runtime::ReadOnlyError& error) {
    return {kFirstOther + 4, error};
  } catch (const Error& error) {
    return {static_cast<int>(error.kind), error};
  }
}

}  // namespace lanewise::calls
