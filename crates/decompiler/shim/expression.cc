// The exact meaning of each p-code operation in C, with no reliance on signed overflow or implicit conversion.
#include "expression.hh"
#include <cmath>

namespace reprove {
namespace {
const Scalar BOOLEAN{Scalar::Unsigned, 1};

string decimal(int4 number) { return std::to_string(number); }

string floatLiteral(uintb bits, int4 size) {
  FloatFormat format(size);
  FloatFormat::floatclass kind;
  double value = format.getHostFloat(bits, &kind);
  if (kind != FloatFormat::normalized && kind != FloatFormat::zero) return "";
  char text[40];
  for (int digits = 1; digits <= 17; ++digits) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (size == 4 ? strtof(text, nullptr) == (float)value : strtod(text, nullptr) == value) break;
  }
  string literal = text;
  return literal + (literal.find_first_of(".e") == string::npos ? ".0" : "") + (size == 4 ? "f" : "");
}

Expression as(const Expression &value, Scalar::Kind kind) { return reinterpret(value, {kind, value.type.size}); }

// An operand for arithmetic that wraps around. Narrow ones would otherwise become signed ints.
Expression wrapping(const Expression &value) {
  return value.type.kind == Scalar::Promoted ? value : as(value, Scalar::Unsigned);
}

Scalar wrapped(int4 size) { return {size == 4 || size == 8 || size == 16 ? Scalar::Unsigned : Scalar::Promoted, size}; }

Expression widened(const Expression &value) {
  if (value.type.size >= 3) return value;
  return {"(u32)" + value.within(Unary), value.type, Unary};
}

Expression sum(const Expression &left, const Expression &right) {
  int4 size = left.type.size;
  if (right.isConstant && size <= 8 && signbit_negative(right.value, size))
    return binary(wrapping(left), "-", literal(-right.value & calc_mask(size), {Scalar::Unsigned, size}), Sum, wrapped(size));
  return binary(wrapping(left), "+", wrapping(right), Sum, wrapped(size));
}

Expression count(uintb bits) { return {std::to_string(bits), {Scalar::Signed, 4}, Primary, true, bits}; }

// P-code shifts by the width or more give zero, or the sign; C leaves them undefined.
Expression shift(const PcodeOp *op, Expression value, const char *symbol, Expression amount, Scalar type) {
  uintb width = std::max(32, value.type.room() * 8);
  amount = amount.isConstant ? count(amount.value) : as(amount, Scalar::Unsigned);
  if ((amount.isConstant ? amount.value : op->getIn(1)->getNZMask()) < width) return binary(value, symbol, amount, Shift, type);
  string beyond = value.type.kind == Scalar::Signed ? binary(value, symbol, count(width - 1), Shift, type).text : "0";
  string shifted = binary(value, symbol, amount, Shift, type).text;
  return {'(' + amount.within(Unary) + " < " + decimal(width) + " ? " + shifted + " : " + beyond + ')', type};
}

Expression mathematics(const string &name, const Expression &value) {
  int4 size = value.type.size;
  return call("__builtin_" + name + (size == 4 ? "f" : size == 8 ? "" : "l"), {as(value, Scalar::Float)}, {Scalar::Float, size});
}
}  // namespace

Expression literal(uintb value, Scalar type) {
  Expression result{"", type, Primary, true, value};
  if (type.kind == Scalar::Float) {
    if (type.size == 4 || type.size == 8) result.text = floatLiteral(value, type.size);
    Expression bits = literal(value, {Scalar::Unsigned, type.size});
    if (result.text.empty()) result.text = "BITCAST(" + type.name() + ", " + bits.type.name() + ", " + bits.text + ')';
    if (result.text[0] == '-') result.precedence = Unary;
    return result;
  }
  bool negative = type.kind == Scalar::Signed && type.size <= 8 && signbit_negative(value, type.size);
  uintb magnitude = negative ? -value & calc_mask(type.size) : value;
  bool least = negative && magnitude == value && type.size >= 4;
  ostringstream text;
  if (type.size > 8 || least) text << '(' << type.name() << ')';
  if (negative && !least) text << '-';
  if (magnitude > 9 && PrintLanguage::mostNaturalBase(magnitude) == 16) text << "0x" << hex;
  text << magnitude << ((type.kind != Scalar::Signed && type.size > 2) || least ? "u" : "") << (type.size > 4 ? "ll" : "");
  result.text = text.str();
  if (negative || type.size > 8) result.precedence = Unary;
  return result;
}

Expression cast(const Expression &value, Scalar type) { return {'(' + type.name() + ')' + value.within(Unary), type, Unary}; }

Expression reinterpret(const Expression &value, Scalar type) {
  if (value.type == type) return value;
  if (value.isConstant) return literal(value.value & calc_mask(type.size), type);
  if (value.type.kind == Scalar::Float) {
    Scalar bits{Scalar::Unsigned, value.type.size};
    string text = "BITCAST(" + bits.name() + ", " + value.type.name() + ", " + value.text + ')';
    return reinterpret({text, {bits.isOdd() ? Scalar::Promoted : bits.kind, bits.size}}, type);
  }
  if (type.kind == Scalar::Float) {
    Expression bits = reinterpret(value, {Scalar::Unsigned, type.size});
    return {"BITCAST(" + type.name() + ", " + bits.type.name() + ", " + bits.text + ')', type};
  }
  if (type.size > value.type.size) return cast(as(value, Scalar::Unsigned), type);
  if (!type.isOdd()) return cast(value, type);
  string name = type.kind == Scalar::Signed ? "SIGN_EXTEND(" : "LOW_BYTES(";
  return {name + type.name() + ", " + decimal(type.size) + ", " + value.text + ')', type};
}

Expression binary(const Expression &left, const char *symbol, const Expression &right, Precedence precedence, Scalar type) {
  // Parentheses go wherever a reader might doubt C's order.
  Precedence inner = precedence <= Sum || precedence == Relation || precedence == Equality ? std::min(Precedence(precedence - 1), Sum)
                     : precedence >= And ? Equality : Unary;
  bool chains = left.precedence == precedence && precedence != Relation && precedence != Equality;
  return {(chains ? left.text : left.within(inner)) + ' ' + symbol + ' ' + right.within(inner), type, precedence};
}

Expression call(const string &name, const vector<Expression> &arguments, Scalar type) {
  string list;
  for (const Expression &argument : arguments) list += (list.empty() ? "" : ", ") + argument.text;
  return {name + '(' + list + ')', type};
}

Expression compute(const PcodeOp *op, const vector<Expression> &in) {
  const int4 size = op->getOut()->getSize();
  const Scalar::Kind U = Scalar::Unsigned, S = Scalar::Signed, F = Scalar::Float;
  const Scalar whole{U, size}, real{F, size}, loose = size < 4 ? wrapped(size) : Scalar{S, size};
  auto both = [&](Scalar::Kind kind, const char *symbol, Precedence precedence, Scalar type) {
    return binary(as(in[0], kind), symbol, as(in[1], kind), precedence, type);
  };
  auto equality = [&](const char *symbol) { return both(in[0].type.kind == S ? S : U, symbol, Equality, BOOLEAN); };
  auto overflow = [&](const string &name, Scalar::Kind kind) {
    Expression type{Scalar{kind, in[0].type.size}.name(), BOOLEAN};
    return call(name, {type, as(in[0], kind), as(in[1], kind)}, BOOLEAN);
  };
  switch (op->code()) {
    case CPUI_COPY: case CPUI_CAST: return in[0];
    case CPUI_INT_EQUAL: return equality("==");
    case CPUI_INT_NOTEQUAL: case CPUI_BOOL_XOR: return equality("!=");
    case CPUI_INT_SLESS: return both(S, "<", Relation, BOOLEAN);
    case CPUI_INT_SLESSEQUAL: return both(S, "<=", Relation, BOOLEAN);
    case CPUI_INT_LESS: return both(U, "<", Relation, BOOLEAN);
    case CPUI_INT_LESSEQUAL: return both(U, "<=", Relation, BOOLEAN);
    case CPUI_INT_ZEXT: return reinterpret(in[0], whole);
    case CPUI_INT_SEXT: return cast(as(in[0], S), {S, size});
    case CPUI_INT_ADD: case CPUI_PTRSUB: return sum(in[0], reinterpret(in[1], whole));
    case CPUI_PTRADD: {
      if (in[1].isConstant) return sum(in[0], literal(in[1].value * in[2].value & calc_mask(size), whole));
      Expression index = reinterpret(in[1], whole);
      return sum(in[0], in[2].value == 1 ? index : binary(index, "*", count(in[2].value), Product, whole));
    }
    case CPUI_INT_SUB: return binary(wrapping(in[0]), "-", wrapping(in[1]), Sum, wrapped(size));
    case CPUI_INT_MULT: return binary(widened(wrapping(in[0])), "*", wrapping(in[1]), Product, wrapped(size));
    case CPUI_INT_CARRY: return overflow("ADD_OVERFLOWS", U);
    case CPUI_INT_SCARRY: return overflow("ADD_OVERFLOWS", S);
    case CPUI_INT_SBORROW: return overflow("SUBTRACT_OVERFLOWS", S);
    case CPUI_INT_2COMP: return {"-" + wrapping(in[0]).within(Primary), wrapped(size), Unary};
    case CPUI_INT_NEGATE: return {"~" + wrapping(in[0]).within(Unary), wrapped(size), Unary};
    case CPUI_INT_XOR: return both(U, "^", BitXor, whole);
    case CPUI_INT_AND: return both(U, "&", BitAnd, whole);
    case CPUI_INT_OR: return both(U, "|", BitOr, whole);
    case CPUI_INT_LEFT: return shift(op, widened(as(in[0], U)), "<<", in[1], wrapped(size));
    case CPUI_INT_RIGHT: return shift(op, as(in[0], U), ">>", in[1], whole);
    case CPUI_INT_SRIGHT: return shift(op, as(in[0], S), ">>", in[1], {S, size});
    case CPUI_INT_DIV: return both(U, "/", Product, whole);
    case CPUI_INT_REM: return both(U, "%", Product, whole);
    case CPUI_INT_SDIV: return both(S, "/", Product, loose);
    case CPUI_INT_SREM: return both(S, "%", Product, loose);
    case CPUI_BOOL_NEGATE: return {"!" + as(in[0], U).within(Unary), BOOLEAN, Unary};
    case CPUI_BOOL_AND: return both(U, "&&", And, BOOLEAN);
    case CPUI_BOOL_OR: return both(U, "||", Or, BOOLEAN);
    case CPUI_FLOAT_EQUAL: return both(F, "==", Equality, BOOLEAN);
    case CPUI_FLOAT_NOTEQUAL: return both(F, "!=", Equality, BOOLEAN);
    case CPUI_FLOAT_LESS: return both(F, "<", Relation, BOOLEAN);
    case CPUI_FLOAT_LESSEQUAL: return both(F, "<=", Relation, BOOLEAN);
    case CPUI_FLOAT_NAN: return call("IS_NAN", {as(in[0], F)}, BOOLEAN);
    case CPUI_FLOAT_ADD: return both(F, "+", Sum, real);
    case CPUI_FLOAT_SUB: return both(F, "-", Sum, real);
    case CPUI_FLOAT_MULT: return both(F, "*", Product, real);
    case CPUI_FLOAT_DIV: return both(F, "/", Product, real);
    case CPUI_FLOAT_NEG: return {"-" + as(in[0], F).within(Primary), real, Unary};
    case CPUI_FLOAT_ABS: return mathematics("fabs", in[0]);
    case CPUI_FLOAT_SQRT: return mathematics("sqrt", in[0]);
    case CPUI_FLOAT_CEIL: return mathematics("ceil", in[0]);
    case CPUI_FLOAT_FLOOR: return mathematics("floor", in[0]);
    case CPUI_FLOAT_ROUND: return mathematics("rint", in[0]);
    case CPUI_FLOAT_INT2FLOAT: {
      // P-code converts an unsigned number by giving it one more byte.
      Scalar narrower{U, in[0].type.size - 1};
      bool isUnsigned = in[0].type.isOdd() && !narrower.isOdd() && op->getIn(0)->isWritten() &&
                        op->getIn(0)->getDef()->code() == CPUI_INT_ZEXT;
      return cast(isUnsigned ? reinterpret(in[0], narrower) : as(in[0], S), real);
    }
    case CPUI_FLOAT_FLOAT2FLOAT: return cast(as(in[0], F), real);
    case CPUI_FLOAT_TRUNC: return cast(as(in[0], F), {S, size});
    case CPUI_PIECE: {
      Expression high = binary(widened(reinterpret(in[0], whole)), "<<", count(in[1].type.size * 8), Shift, whole);
      return binary(high, "|", reinterpret(in[1], whole), BitOr, whole);
    }
    case CPUI_SUBPIECE: {
      if (in[1].value == 0) return reinterpret(in[0], whole);
      return reinterpret(binary(as(in[0], U), ">>", count(in[1].value * 8), Shift, {U, in[0].type.size}), whole);
    }
    case CPUI_POPCOUNT: return cast(call("__builtin_popcountll", {as(in[0], U)}, whole), whole);
    case CPUI_LZCOUNT: return cast(call("LEADING_ZEROS", {count(in[0].type.size * 8), as(in[0], U)}, whole), whole);
    default: throw LowlevelError(string("the operation ") + get_opname(op->code()) + " has no C form");
  }
}
}  // namespace reprove
