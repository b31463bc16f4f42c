// Types and storage locations, to and from words.
#include "engine.hh"

namespace reprove {
namespace {

// Builds a struct, union or enum from Rust's definition, the first time its name comes up.
Datatype *namedType(Engine &engine, const string &name) {
  TypeFactory &types = *engine.types;
  if (Datatype *known = types.findByName(name)) return known;
  Words words(engine.ask("type " + name));
  string kind = words.word();
  int4 size = words.number();
  if (kind == "enum") {
    TypeEnum model(size, TYPE_ENUM_UINT, name);
    model.id = Datatype::hashName(name);
    auto *type = (TypeEnum *)types.findAdd(model);
    map<uintb, string> values;
    for (string label; !(label = words.word()).empty();) values.emplace(words.number() & calc_mask(size), label);
    types.setEnumValues(values, type);
    return type;
  }
  Datatype *type = kind == "union" ? (Datatype *)types.getTypeUnion(name) : types.getTypeStruct(name);
  if (size == 0) return type;
  // A field may lead back here through a pointer and embed this type by value, which needs its size already.
  types.tree.erase(type);
  type->size = type->alignSize = size;
  type->alignment = 1;
  types.tree.insert(type);
  vector<TypeField> fields;
  int4 end = 0;
  for (string field; !(field = words.word()).empty();) {
    int4 offset = words.number();
    Datatype *fieldType = readType(engine, words);
    if (fieldType->getSize() == 0 || offset < end || offset + fieldType->getSize() > size) continue;
    fields.emplace_back(kind == "union" ? fields.size() : offset, offset, field, fieldType);
    if (kind != "union") end = offset + fieldType->getSize();
  }
  if (kind == "union") types.setFields(fields, (TypeUnion *)type, size, 1, 0);
  else types.setFields(fields, (TypeStruct *)type, size, 1, 0);
  return type;
}
}  // namespace

void Engine::buildCoreTypes(DocumentStorage &) {
  bool narrow = types->getSizeOfInt() == 2;
  string wide = types->getSizeOfLong() == 8 ? "long" : "longlong";
  types->setCoreType("void", 1, TYPE_VOID, false);
  types->setCoreType("bool", 1, TYPE_BOOL, false);
  types->setCoreType("byte", 1, TYPE_UINT, false);
  types->setCoreType("sbyte", 1, TYPE_INT, false);
  for (auto &integer : map<int4, string>{{2, narrow ? "int" : "short"}, {4, narrow ? "long" : "int"}, {8, wide}}) {
    types->setCoreType(integer.second, integer.first, TYPE_INT, false);
    types->setCoreType("u" + integer.second, integer.first, TYPE_UINT, false);
  }
  for (auto &real : map<int4, string>{{4, "float"}, {8, "double"}, {10, "float10"}, {16, "float16"}})
    types->setCoreType(real.second, real.first, TYPE_FLOAT, false);
  for (int4 size = 1; size <= 8; ++size) types->setCoreType("undefined" + std::to_string(size), size, TYPE_UNKNOWN, false);
  types->setCoreType("code", 1, TYPE_CODE, false);
  types->setCoreType("char", 1, TYPE_INT, true);
  types->setCoreType("char16_t", 2, TYPE_INT, true);
  types->setCoreType("char32_t", 4, TYPE_INT, true);
  types->cacheCoreTypes();
}

Datatype *readType(Engine &engine, Words &words) {
  static const map<string, type_metatype> scalars{
      {"signed", TYPE_INT}, {"unsigned", TYPE_UINT}, {"float", TYPE_FLOAT}, {"unknown", TYPE_UNKNOWN}, {"bool", TYPE_BOOL}};
  TypeFactory &types = *engine.types;
  string kind = words.word();
  if (kind == "void") return types.getTypeVoid();
  if (kind == "code") return types.getTypeCode();
  if (kind == "named") return namedType(engine, words.word());
  if (kind == "pointer") return types.getTypePointer(types.getSizeOfPointer(), readType(engine, words), 1);
  int4 size = words.number();
  if (kind == "char") return types.getTypeChar(size);
  if (kind == "array") {
    Datatype *element = readType(engine, words);
    if (element->getSize() == 0) element = types.getBase(1, TYPE_UNKNOWN);
    return types.getTypeArray(std::max(1, std::min(size, (1 << 28) / element->getSize())), element);
  }
  if (!scalars.count(kind) || size <= 0) throw LowlevelError("unknown type: " + kind);
  return types.getBaseNoChar(size, scalars.at(kind));
}

void writeType(ostream &out, const Datatype *type) {
  type_metatype kind = type->getMetatype();
  bool composite = kind == TYPE_STRUCT || kind == TYPE_UNION || type->isEnumType();
  if (kind == TYPE_VOID) out << " void";
  else if (kind == TYPE_CODE) out << " code";
  else if (composite && !type->getName().empty()) out << " named " << type->getName();
  else if (kind == TYPE_PTR && type->getSize() <= 8) {
    out << " pointer";
    writeType(out, ((const TypePointer *)type)->getPtrTo());
  } else {
    out << (type->isCharPrint() ? " char " : kind == TYPE_INT ? " signed " : kind == TYPE_UINT ? " unsigned "
            : kind == TYPE_FLOAT ? " float " : kind == TYPE_BOOL ? " bool " : " unknown ")
        << std::max(1, type->getSize());
  }
}

Address readStorage(Engine &engine, Words &words) {
  AddrSpace *space = engine.getSpace(words.number());
  return Address(space, words.number());
}

void writeStorage(ostream &out, const Address &address) {
  out << ' ' << address.getSpace()->getIndex() << ' ' << address.getOffset();
}
}  // namespace reprove
