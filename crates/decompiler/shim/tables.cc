// Jump tables that Rust has read and Ghidra could not: one with no guard, or with a guard on a narrower value.
#include "engine.hh"

namespace reprove {
namespace {

// The entry for case `n` lies `n` strides after `start`, and leads to `targets[n]`.
class GivenTable : public JumpModel {
  uintb start, stride;
  vector<Address> targets;
  Varnode *index = nullptr;
  uintb firstLabel = 0;

  static PcodeOp *findLoad(Varnode *value, int4 depth) {
    PcodeOp *op = value->getDef();
    if (!op || depth == 0 || op->isMarker() || op->isCall()) return nullptr;
    if (op->code() == CPUI_LOAD) return op;
    for (int4 slot = 0; slot < op->numInput(); ++slot)
      if (PcodeOp *load = findLoad(op->getIn(slot), depth - 1)) return load;
    return nullptr;
  }

  // Takes a sum apart into its constant, its one multiple of the stride, and anything else, which is the table's address.
  void addTerms(Varnode *value, uintb &constant, vector<Varnode *> &others) {
    PcodeOp *op = value->getDef();
    OpCode code = op ? op->code() : CPUI_MAX;
    auto isConstant = [&](int4 slot, uintb number) { return op->getIn(slot)->isConstant() && op->getIn(slot)->getOffset() == number; };
    if (value->isConstant()) constant += value->getOffset();
    else if (code == CPUI_COPY || code == CPUI_CAST) addTerms(op->getIn(0), constant, others);
    else if (code == CPUI_INT_ADD || code == CPUI_PTRSUB) {
      addTerms(op->getIn(0), constant, others);
      addTerms(op->getIn(1), constant, others);
    } else if (code == CPUI_PTRADD && isConstant(2, stride)) {
      addTerms(op->getIn(0), constant, others);
      index = op->getIn(1);
    } else if (code == CPUI_INT_MULT && isConstant(1, stride)) index = op->getIn(0);
    else if (code == CPUI_INT_LEFT && isConstant(1, leastsigbit_set(stride))) index = op->getIn(0);
    else others.push_back(value);
  }

public:
  GivenTable(JumpTable *table, uintb start, uintb stride, const vector<Address> &targets)
      : JumpModel(table), start(start), stride(stride), targets(targets) {}

  bool isOverride() const override { return true; }
  int4 getTableSize() const override { return targets.size(); }
  bool recoverModel(Funcdata *, PcodeOp *jump, uint4, uint4) override {
    index = nullptr;
    PcodeOp *load = findLoad(jump->getIn(0), 5);
    if (!load) return true;
    uintb constant = 0;
    vector<Varnode *> others;
    addTerms(load->getIn(1), constant, others);
    if (!index && stride == 1 && others.size() == 1) index = others[0], others.clear();
    if (others.size() > 1) index = nullptr;
    int4 bits = load->getIn(1)->getSize() * 8;
    firstLabel = sign_extend((others.empty() ? start : 0) - constant, bits - 1) / (intb)stride;
    return true;
  }
  void buildAddresses(Funcdata *, PcodeOp *, vector<Address> &addresses, vector<LoadTable> *, vector<int4> *) const override {
    addresses = targets;
  }
  void findUnnormalized(uint4, uint4, uint4) override {}
  void buildLabels(Funcdata *, vector<Address> &addresses, vector<uintb> &labels, const JumpModel *) const override {
    if (!index) throw LowlevelError("the index of a jump table was not found");
    for (size_t place = 0; place < addresses.size(); ++place) labels.push_back((firstLabel + place) & calc_mask(index->getSize()));
  }
  Varnode *foldInNormalization(Funcdata *function, PcodeOp *jump) override {
    function->opSetInput(jump, index, 0);
    return index;
  }
  bool foldInGuards(Funcdata *, JumpTable *) override { return false; }
  bool sanityCheck(Funcdata *, PcodeOp *, vector<Address> &, vector<LoadTable> &, vector<int4> *) override { return true; }
  JumpModel *clone(JumpTable *table) const override { return new GivenTable(table, start, stride, targets); }
};
}  // namespace

void giveTable(Engine &engine, Words &words) {
  JumpTable *table = engine.job.function->installJumpTable(engine.at(words.number()));
  uintb start = words.number();
  uintb stride = words.number();
  vector<Address> targets;
  for (uintb count = words.number(); count > 0; --count) targets.push_back(engine.at(words.number()));
  table->jmodel = new GivenTable(table, start, stride, targets);
}
}  // namespace reprove
