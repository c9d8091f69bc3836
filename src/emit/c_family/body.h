// Writes a function's body as C statements: its arithmetic, its constant tables and its control
// flow.
#pragma once

#include <string>
#include <vector>

#include "analysis/launch_facts.h"
#include "emit/c_family/inlining.h"
#include "emit/c_family/library.h"
#include "emit/c_family/listing.h"
#include "emit/c_family/names.h"
#include "support/scopes.h"

namespace lanewise::emit::c_family {

class BodyWriter : Immovable {
 public:
  /// `facts` may be null.
  BodyWriter(const ir::Function& function, HelperLibrary& library, Names& names,
             const analysis::LaunchFacts* facts, Listing listing = {});
  virtual ~BodyWriter() = default;

  /// The parameters must have been `set`.
  std::string write();

  Expression get(const ir::Value* value);
  void set(const ir::Value* value, Expression expression);

 protected:
  /// For the ops that only a kernel has.
  virtual void write_op(const ir::Op& op);

  Expressions get_all(std::span<ir::Value* const> values);
  analysis::Interval range(const ir::Value* value) const;
  /// The C type of a variable that holds the value.
  ir::Scalar held_type(const ir::Value* value) const;
  /// A condition, or its opposite, without a needless `!`.
  Expression condition(const ir::Value* value, bool holds);

  /// Makes a variable for the result, unless it is written where it is used.
  void define(const ir::Value* value, Expression expression, std::string_view usual_name = {});
  bool is_used(const ir::Value* value) const { return inlining_.is_used(value); }
  void statement(const std::string& text);
  void open(const std::string& head);
  void close();

  const ir::Function& function;
  HelperLibrary& library;
  Names& names;
  std::vector<const ir::Op*> open_loops;

 private:
  void write_region(const ir::Region& region);
  void write_if(const ir::Op& op);
  void write_for(const ir::Op& op);
  void write_while(const ir::Op& op);
  void write_table(const ir::Op& op);
  void define_math_function(const std::string& name);
  std::string counted_loop_head(const ir::Op& op, const std::string& index);

  std::string type_text(const ir::Value* value, ir::Scalar held);
  std::string name_for(std::initializer_list<const ir::Value*> sources);
  void declare_carried(const ir::Op& loop);
  void assign(std::span<ir::Value* const> variables, std::span<ir::Value* const> values);
  void comment_on_line();

  const analysis::LaunchFacts* facts_;
  Listing listing_;
  Inlining inlining_;
  std::vector<Expression> expressions_;
  std::string text_;
  int depth_ = 1;
  ir::Location location_;
  ir::Location commented_;
};

}  // namespace lanewise::emit::c_family
