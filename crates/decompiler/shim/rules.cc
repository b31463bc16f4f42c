// Rules that take the place of those of Ghidra's which change what the code means, and one that it lacks.
#include "engine.hh"
#include "ruleaction.hh"

namespace reprove {
namespace {

// How two floats can stand to each other. A set of these is what a condition on them comes to.
enum Outcome { Less = 1, Equal = 2, Greater = 4, FirstIsNan = 8, SecondIsNan = 16, BothAreNan = 32 };
const int UNORDERED = FirstIsNan | SecondIsNan | BothAreNan;
const int ANY = Less | Equal | Greater | UNORDERED;
const int UNKNOWN = -1;
const int DEEPEST = 6;

bool isComparison(OpCode code) {
  return code == CPUI_FLOAT_EQUAL || code == CPUI_FLOAT_NOTEQUAL || code == CPUI_FLOAT_LESS || code == CPUI_FLOAT_LESSEQUAL;
}

bool isLogic(OpCode code) {
  return code == CPUI_BOOL_AND || code == CPUI_BOOL_OR || code == CPUI_BOOL_XOR || code == CPUI_BOOL_NEGATE;
}

// The first op of a kind that a condition is made of.
PcodeOp *findIn(Varnode *condition, bool (*isWanted)(OpCode), int depth = DEEPEST) {
  if (!condition->isWritten() || depth == 0) return nullptr;
  PcodeOp *op = condition->getDef();
  if (isWanted(op->code())) return op;
  for (int4 slot = 0; isLogic(op->code()) && slot < op->numInput(); ++slot)
    if (PcodeOp *found = findIn(op->getIn(slot), isWanted, depth - 1)) return found;
  return nullptr;
}

struct Operands {
  Varnode *first, *second;

  int possible() const {
    return ANY & ~(first->isConstant() ? FirstIsNan | BothAreNan : 0) & ~(second->isConstant() ? SecondIsNan | BothAreNan : 0);
  }

  int ofComparison(PcodeOp *op) const {
    bool isInOrder = functionalEquality(op->getIn(0), first) && functionalEquality(op->getIn(1), second);
    bool isTurned = functionalEquality(op->getIn(0), second) && functionalEquality(op->getIn(1), first);
    if (!isInOrder && !isTurned) return UNKNOWN;
    if (op->code() == CPUI_FLOAT_EQUAL) return Equal;
    if (op->code() == CPUI_FLOAT_NOTEQUAL) return ANY & ~Equal;
    return (isInOrder ? Less : Greater) | (op->code() == CPUI_FLOAT_LESSEQUAL ? Equal : 0);
  }

  // The outcomes for which `condition` holds.
  int of(Varnode *condition, int depth = DEEPEST) const {
    if (!condition->isWritten() || depth == 0) return UNKNOWN;
    PcodeOp *op = condition->getDef();
    if (isComparison(op->code())) return ofComparison(op);
    if (op->code() == CPUI_FLOAT_NAN && functionalEquality(op->getIn(0), first)) return FirstIsNan | BothAreNan;
    if (op->code() == CPUI_FLOAT_NAN && functionalEquality(op->getIn(0), second)) return SecondIsNan | BothAreNan;
    if (!isLogic(op->code())) return UNKNOWN;
    int left = of(op->getIn(0), depth - 1);
    int right = op->code() == CPUI_BOOL_NEGATE ? ANY : of(op->getIn(1), depth - 1);
    if (left == UNKNOWN || right == UNKNOWN) return UNKNOWN;
    return op->code() == CPUI_BOOL_AND ? left & right : op->code() == CPUI_BOOL_OR ? left | right : left ^ right;
  }

  // The outcomes with which control can come to `block`.
  int reaching(FlowBlock *block) const {
    PcodeOp *branch = block->sizeIn() == 1 ? block->getIn(0)->lastOp() : nullptr;
    if (!branch || branch->code() != CPUI_CBRANCH || of(branch->getIn(1)) == UNKNOWN) return possible();
    bool held = (block->getIn(0)->getTrueOut() == block) != branch->isBooleanFlip();
    return possible() & (held ? of(branch->getIn(1)) : ~of(branch->getIn(1)));
  }
};

// Processors compare floats into flags, which code then tests along with NaN. This finds the one comparison, or its
// negation, that means the same for NaN too. Ghidra's rule just drops the test.
class RuleFloatOrder : public Rule {
  struct Form {
    OpCode code;
    bool isTurned;
    int holds;
  };

  static Varnode *make(OpCode code, const vector<Varnode *> &inputs, PcodeOp *before, Funcdata &function) {
    PcodeOp *op = function.newOp(inputs.size(), before->getAddr());
    function.opSetOpcode(op, code);
    for (size_t slot = 0; slot < inputs.size(); ++slot) function.opSetInput(op, inputs[slot], slot);
    Varnode *out = function.newUniqueOut(1, op);
    function.opInsertBefore(op, before);
    return out;
  }

public:
  explicit RuleFloatOrder(const string &group) : Rule(group, 0, "floatorder") {}
  Rule *clone(const ActionGroupList &) const override { return new RuleFloatOrder(getGroup()); }
  void getOpList(vector<uint4> &codes) const override { codes = {CPUI_BOOL_AND, CPUI_BOOL_OR, CPUI_CBRANCH}; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    bool isBranch = op->code() == CPUI_CBRANCH;
    Varnode *condition = isBranch ? op->getIn(1) : op->getOut();
    PcodeOp *comparison = findIn(condition, isComparison);
    if (!comparison || isBranch && !findIn(condition, [](OpCode code) { return code == CPUI_FLOAT_NAN; })) return 0;
    Operands operands{comparison->getIn(0), comparison->getIn(1)};
    if (functionalEquality(operands.first, operands.second)) return 0;
    for (Varnode *operand : {operands.first, operands.second})
      if (operand->isFree() && !operand->isConstant()) return 0;
    int holds = operands.of(condition);
    if (holds == UNKNOWN) return 0;

    int possible = isBranch ? operands.reaching(op->getParent()) : operands.possible();
    const Form forms[] = {{CPUI_FLOAT_EQUAL, false, Equal},  {CPUI_FLOAT_LESS, false, Less}, {CPUI_FLOAT_LESS, true, Greater},
                          {CPUI_FLOAT_LESSEQUAL, false, Less | Equal}, {CPUI_FLOAT_LESSEQUAL, true, Greater | Equal}};
    for (bool isNegated : {false, true}) {
      for (const Form &form : forms) {
        if (((isNegated ? ~form.holds : form.holds) ^ holds) & possible) continue;
        if (form.isTurned) std::swap(operands.first, operands.second);
        Varnode *same = make(form.code, {operands.first, operands.second}, op, function);
        if (isNegated) same = make(CPUI_BOOL_NEGATE, {same}, op, function);
        if (!isBranch) {
          function.opSetOpcode(op, CPUI_COPY);
          function.opRemoveInput(op, 1);
        }
        function.opSetInput(op, same, isBranch ? 1 : 0);
        return 1;
      }
    }
    return 0;
  }
};

// Ghidra's rule has it that 0 - x never overflows. It does for the least number.
class RuleBorrow : public RuleSborrow {
public:
  explicit RuleBorrow(const string &group) : RuleSborrow(group) { name = "borrow"; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    int4 size = op->getIn(0)->getSize();
    if (!op->getIn(0)->constantMatch(0)) return RuleSborrow::applyOp(op, function);
    if (size > (int4)sizeof(uintb)) return 0;
    function.opSetOpcode(op, CPUI_INT_EQUAL);
    function.opSwapInput(op, 0, 1);
    function.opSetInput(op, function.newConstant(size, (uintb)1 << (8 * size - 1)), 1);
    return 1;
  }
};

// Ghidra's rule has it that every float equals itself.
class RuleSameOperands : public RuleTrivialArith {
public:
  explicit RuleSameOperands(const string &group) : RuleTrivialArith(group) { name = "sameoperands"; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    return isComparison(op->code()) && op->code() != CPUI_FLOAT_LESS ? 0 : RuleTrivialArith::applyOp(op, function);
  }
};

// Ghidra's rule converts an integer straight to the last of two sizes of float, though the first may have rounded it.
class RuleTwoConversions : public RuleFloatCast {
public:
  explicit RuleTwoConversions(const string &group) : RuleFloatCast(group) { name = "twoconversions"; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    const PcodeOp *first = op->getIn(0)->getDef();
    if (first && first->code() == CPUI_FLOAT_INT2FLOAT && first->getIn(0)->getSize() >= first->getOut()->getSize()) return 0;
    bool narrowsFirst = first && first->code() == CPUI_FLOAT_FLOAT2FLOAT && first->getIn(0)->getSize() > first->getOut()->getSize();
    return narrowsFirst ? 0 : RuleFloatCast::applyOp(op, function);
  }
};

// x86 divides a pair of registers, and Ghidra folds no constant of 128 bits. This spells such a dividend as a smaller
// one with its sign, which lets Ghidra narrow the division.
class RuleWideDividend : public Rule {
  typedef unsigned __int128 Wide;

  static bool evaluate(const Varnode *value, Wide &result, int depth = DEEPEST) {
    result = value->getOffset();
    if (value->isConstant()) return true;
    const PcodeOp *op = value->getDef();
    Wide first, second = 0;
    if (!op || depth == 0 || op->numInput() == 0 || !evaluate(op->getIn(0), first, depth - 1)) return false;
    if (op->numInput() > 1 && !evaluate(op->getIn(1), second, depth - 1)) return false;
    int4 unused = 128 - 8 * op->getIn(0)->getSize();
    switch (op->code()) {
      case CPUI_COPY: case CPUI_INT_ZEXT: result = first; break;
      case CPUI_INT_SEXT: result = (__int128)(first << unused) >> unused; break;
      case CPUI_INT_OR: result = first | second; break;
      case CPUI_INT_LEFT: result = second < 128 ? first << second : 0; break;
      case CPUI_SUBPIECE: result = first >> 8 * second; break;
      case CPUI_PIECE: result = first << 8 * op->getIn(1)->getSize() | second; break;
      default: return false;
    }
    if (value->getSize() < 16) result &= ((Wide)1 << 8 * value->getSize()) - 1;
    return value->getSize() <= 16 && unused >= 0;
  }

public:
  explicit RuleWideDividend(const string &group) : Rule(group, 0, "widedividend") {}
  Rule *clone(const ActionGroupList &) const override { return new RuleWideDividend(getGroup()); }
  void getOpList(vector<uint4> &codes) const override { codes = {CPUI_INT_SDIV, CPUI_INT_SREM}; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    Varnode *dividend = op->getIn(0);
    Wide value;
    if (dividend->getSize() != 16 || !dividend->isWritten() || dividend->getDef()->code() == CPUI_INT_SEXT) return 0;
    if (!evaluate(dividend, value) || (__int128)value != (int8)value) return 0;
    PcodeOp *extension = function.newOp(1, op->getAddr());
    function.opSetOpcode(extension, CPUI_INT_SEXT);
    function.opSetInput(extension, function.newConstant(8, (uintb)value), 0);
    function.opSetInput(op, function.newUniqueOut(16, extension), 0);
    function.opInsertBefore(extension, op);
    return 1;
  }
};
}  // namespace

void replaceRules(Engine &engine) {
  Action *all = engine.allacts.getCurrent();
  auto *pool = dynamic_cast<ActionPool *>(all->getSubAction("oppool1"));
  for (const char *rule : {"floatcast", "ignorenan", "sborrow", "trivialarith"})
    if (!pool || !all->disableRule(rule)) throw LowlevelError("Ghidra's rules have changed");
  pool->addRule(new RuleSameOperands("correction"));
  pool->addRule(new RuleFloatOrder("correction"));
  pool->addRule(new RuleBorrow("correction"));
  pool->addRule(new RuleWideDividend("correction"));
  pool->addRule(new RuleTwoConversions("correction"));
}
}  // namespace reprove
