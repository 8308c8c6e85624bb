// Callables that cost less code per lambda than std::function.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace lissom {

template <class Signature>
class FunctionRef;

/// Refers to a callable that outlives it: for parameters only.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), invoke_([](const void* self, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(self))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return invoke_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Arguments...);
};

template <class Signature>
class Closure;

/// Owns a callable, which may be move-only.
template <class Result, class... Arguments>
class Closure<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<std::decay_t<Callable>, Closure>)
  Closure(Callable&& callable)
      : owner_(new std::decay_t<Callable>(std::forward<Callable>(callable)),
               &destroy<std::decay_t<Callable>>),
        call_(*static_cast<const std::decay_t<Callable>*>(owner_.get())) {}

  Result operator()(Arguments... arguments) const { return call_(std::forward<Arguments>(arguments)...); }
  /// Valid while the callable is, also if the closure moves.
  FunctionRef<Result(Arguments...)> reference() const { return call_; }

 private:
  template <class Callable>
  static void destroy(void* callable) {
    delete static_cast<Callable*>(callable);
  }

  std::unique_ptr<void, void (*)(void*)> owner_;
  FunctionRef<Result(Arguments...)> call_;
};

}  // namespace lissom
