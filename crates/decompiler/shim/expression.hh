// C expressions that know their own type and precedence, so that every conversion is spelled out.
#pragma once
#include "engine.hh"

namespace reprove {

// Pointers are unsigned integers. A value of an odd size lives zero-extended in the next larger type.
struct Scalar {
  // Promoted is the result of narrow arithmetic, whose upper bits mean nothing.
  enum Kind { Unsigned, Signed, Float, Promoted } kind;
  int4 size;

  bool operator==(const Scalar &other) const { return kind == other.kind && size == other.size; }
  int4 room() const {
    if (size > 16) throw LowlevelError("a value of " + std::to_string(size) + " bytes has no C type");
    int4 room = 1;
    while (room < size) room *= 2;
    return room;
  }
  bool isOdd() const { return kind != Float && room() != size; }
  string name() const {
    if (kind == Float) return "f" + std::to_string(size * 8);
    return (kind == Signed ? "i" : "u") + std::to_string(room() * 8);
  }
};

enum Precedence { Primary, Unary, Product, Sum, Shift, Relation, Equality, BitAnd, BitXor, BitOr, And, Or };

struct Expression {
  string text;
  Scalar type;
  Precedence precedence = Primary;
  bool isConstant = false;
  uintb value = 0;

  string within(Precedence limit) const { return precedence <= limit ? text : '(' + text + ')'; }
};

Expression literal(uintb value, Scalar type);
// The same bits as another type, zero-extended or cut to its size.
Expression reinterpret(const Expression &, Scalar type);
Expression cast(const Expression &, Scalar type);
Expression binary(const Expression &, const char *symbol, const Expression &, Precedence, Scalar type);
Expression call(const string &name, const vector<Expression> &arguments, Scalar type);
// Any operation that only computes. `in` holds its inputs.
Expression compute(const PcodeOp *, const vector<Expression> &in);
}  // namespace reprove
