using System.Collections.Generic;
using System.Linq;
using Mono.Cecil;
using Mono.Cecil.Cil;

namespace Reprove {
    /// Puts probes in one method.
    sealed class Instrumenter {
        static readonly Dictionary<string, OpCode> Opcodes =
            typeof(OpCodes).GetFields().Select(field => (OpCode)field.GetValue(null)).ToDictionary(code => code.Name);
        static readonly Dictionary<string, string> Conditions = new Dictionary<string, string> {
            ["eq"] = "==", ["ne"] = "!=", ["lt"] = "<", ["ge"] = ">=", ["gt"] = ">", ["le"] = "<=",
        };

        readonly MethodDefinition method;
        readonly MethodBody body;
        readonly Dictionary<string, VariableDefinition> spares = new Dictionary<string, VariableDefinition>();
        /// What takes the place of the instruction in hand.
        readonly List<Instruction> code = new List<Instruction>();
        int offset;

        Instrumenter(MethodDefinition method) {
            this.method = method;
            body = method.Body;
        }

        /// Instruments all that `entry` may reach in its module: what it names, and what may be called on the types of that.
        public static void From(MethodDefinition entry) {
            var seen = new HashSet<MethodDefinition>();
            var waiting = new Queue<MethodDefinition>(new[] { entry });
            var types = new HashSet<TypeDefinition>();
            System.Action<TypeReference> use = null;
            use = reference => {
                var type = reference?.GetElementType() as TypeDefinition;
                if (type == null || !types.Add(type)) return;
                foreach (var one in type.Methods.Where(one => one.IsVirtual || one.IsConstructor)) waiting.Enqueue(one);
                use(type.BaseType);
            };
            while (waiting.Count > 0) {
                var method = waiting.Dequeue();
                if (!seen.Add(method) || !method.HasBody) continue;
                use(method.DeclaringType);
                foreach (var parameter in method.Parameters) use(parameter.ParameterType);
                foreach (var member in method.Body.Instructions.Select(one => one.Operand).OfType<MemberReference>().Where(IsOwn)) {
                    use(member.DeclaringType);
                    var callee = (member as MethodReference)?.Resolve();
                    if (callee != null) waiting.Enqueue(callee);
                }
                new Instrumenter(method).Run();
            }
        }

        static bool IsOwn(MemberReference member) => member.DeclaringType?.GetElementType() is TypeDefinition;

        int Site(string kind, string what, string more = "") {
            string place = Values.Quote($"{method.DeclaringType.FullName}.{method.Name}+0x{offset:x4}");
            Probe.Sites.Add(new Probe.Site { Json = $"{{\"kind\":\"{kind}\",\"what\":{Values.Quote(what)},\"place\":{place}{more}}}" });
            return Probe.Sites.Count - 1;
        }

        void Call(string probe, params int[] numbers) {
            code.AddRange(numbers.Select(number => Instruction.Create(OpCodes.Ldc_I4, number)));
            code.Add(Instruction.Create(OpCodes.Call, method.Module.ImportReference(typeof(Probe).GetMethod(probe))));
        }

        /// Gives an instruction its long form, in which its operand is spelled out and a jump reaches anywhere.
        void Widen(Instruction one) {
            string name = one.OpCode.Name;
            int dot = name.LastIndexOf('.');
            string stem = dot < 0 ? name : name.Substring(0, dot);
            int number = -1;
            if (name.EndsWith(".s")) {
                if (one.Operand is sbyte) one.Operand = (int)(sbyte)one.Operand;
                one.OpCode = Opcodes[stem];
            } else if (name == "ldc.i4.m1" || int.TryParse(name.Substring(dot + 1), out number)) {
                one.OpCode = Opcodes[stem];
                if (stem == "ldarg") one.Operand = method.HasThis && number == 0 ? body.ThisParameter : method.Parameters[number - (method.HasThis ? 1 : 0)];
                else one.Operand = stem == "ldc.i4" ? (object)number : body.Variables[number];
            }
        }

        void Run() {
            var all = body.Instructions.ToList();
            all.ForEach(Widen);
            var stacks = Stacks.Of(body);
            bool isInitialiser = method.IsConstructor && method.IsStatic;
            int entry = Site("entry", "");
            var written = new List<Instruction>();
            var starts = new Dictionary<Instruction, Instruction>();
            var prefixes = new List<Instruction>();
            if (isInitialiser) Call("Initialise", 1);
            else Call("Mark", entry);
            foreach (var one in all) {
                if (one.OpCode.OpCodeType == OpCodeType.Prefix) {
                    prefixes.Add(one);
                    continue;
                }
                written.AddRange(code);
                code.Clear();
                offset = one.Offset;
                var whole = prefixes.Concat(new[] { one }).ToList();
                var handler = body.ExceptionHandlers.FirstOrDefault(it => it.HandlerStart == whole[0]);
                if (isInitialiser) {
                    if (one.OpCode == OpCodes.Ret) Call("Initialise", -1);
                    code.AddRange(whole);
                } else {
                    if (handler != null) Call("Handle", handler.CatchType == null ? entry : Site("arm", "catch " + handler.CatchType.FullName, ",\"parent\":" + entry));
                    Instrument(whole, stacks[one], entry, all);
                }
                starts[whole[0]] = code[0];
                prefixes.Clear();
            }
            written.AddRange(code);
            System.Func<Instruction, Instruction> moved = one => one != null && starts.ContainsKey(one) ? starts[one] : one;
            foreach (var one in written) {
                if (one.Operand is Instruction) one.Operand = moved((Instruction)one.Operand);
                if (one.Operand is Instruction[]) one.Operand = ((Instruction[])one.Operand).Select(moved).ToArray();
            }
            foreach (var handler in body.ExceptionHandlers) {
                handler.TryStart = moved(handler.TryStart);
                handler.TryEnd = moved(handler.TryEnd);
                handler.FilterStart = moved(handler.FilterStart);
                handler.HandlerStart = moved(handler.HandlerStart);
                handler.HandlerEnd = moved(handler.HandlerEnd);
            }
            body.Instructions.Clear();
            written.ForEach(body.Instructions.Add);
        }

        void Instrument(List<Instruction> whole, List<Held> stack, int entry, List<Instruction> all) {
            var one = whole.Last();
            string name = one.OpCode.Name;
            var top = stack.Count > 0 ? stack.Last() : Held.Other;
            var member = one.Operand as MemberReference;
            if (name == "switch") {
                int site = Site("switch", "a switch", ",\"bits\":32");
                var targets = (Instruction[])one.Operand;
                Probe.Sites[site].Arms = targets.Length;
                for (int key = 0; key < targets.Length; key++) Site("arm", "case " + key, $",\"parent\":{site},\"constant\":{key}");
                Site("arm", "a switch's default", ",\"parent\":" + site);
                Call("Pick", site);
            } else if (one.OpCode.FlowControl == FlowControl.Cond_Branch || new[] { "ceq", "cgt", "clt" }.Any(name.StartsWith)) {
                Compare(one, stack);
                return;
            } else if (name == "br" && ((Instruction)one.Operand).Offset <= offset) {
                Call("Mark", entry);
            } else if (name == "throw") {
                code.Add(Instruction.Create(OpCodes.Dup));
                Call("Raise");
            } else if (name == "newarr" && top == Held.Int32) {
                Call("Allocate");
            } else if (name.StartsWith("ldelem") && top == Held.Int32) {
                Call("Int32", Site("index", "", ",\"bits\":32"));
            } else if (name.Contains("sfld") && IsOwn(member) && !member.Name.StartsWith("<>")) {
                Call("Mark", Site("state", $"{member.DeclaringType.GetElementType().FullName}.{member.Name}"));
            } else if (member is MethodReference && (!IsOwn(member) || ((MethodReference)member).Resolve()?.IsPInvokeImpl == true)) {
                Call("Mark", Site("call", $"{member.DeclaringType.GetElementType().FullName}.{member.Name}"));
            }
            // Whether all that follows is the making of an exception.
            bool isMuted = one.OpCode.FlowControl == FlowControl.Call && all.SkipWhile(it => it != one)
                .FirstOrDefault(it => it.OpCode.FlowControl != FlowControl.Next && it.OpCode.FlowControl != FlowControl.Call)?.OpCode == OpCodes.Throw;
            if (isMuted) Call("Mute", 1);
            code.AddRange(whole);
            if (isMuted) Call("Mute", -1);
            if (name.StartsWith("ldc") || name == "ldstr") Call(one.Operand.GetType().Name, Site("constant", "", ",\"constant\":" + Values.Write(one.Operand)));
            if (name.StartsWith("mul") && top <= Held.Int64 && stack[stack.Count - 2] == top) Call(top.ToString(), Site("product", "", ",\"bits\":" + Width(top)));
        }

        static int Width(Held held) => held == Held.Int32 ? 32 : held == Held.Int64 ? 64 : 0;

        VariableDefinition Spare(Held held, int place) {
            var types = method.Module.TypeSystem;
            string key = $"{held}{place}";
            if (!spares.ContainsKey(key)) body.Variables.Add(spares[key] = new VariableDefinition(new[] { types.Int32, types.Int64, types.Double }[(int)held]));
            return spares[key];
        }

        void Compare(Instruction one, List<Held> stack) {
            string name = one.OpCode.Name;
            bool isUnary = name.StartsWith("br");
            var held = stack.Count > 0 ? stack.Last() : Held.Other;
            if (!isUnary && (stack.Count < 2 || stack[stack.Count - 2] != held)) held = Held.Other;
            if (held != Held.Other && isUnary) {
                code.Add(Instruction.Create(OpCodes.Dup));
                code.Add(held == Held.Int64 ? Instruction.Create(OpCodes.Ldc_I8, 0L) : Instruction.Create(OpCodes.Ldc_I4, 0));
                Call("See" + held);
            } else if (held != Held.Other) {
                code.AddRange(new[] { 1, 0 }.Select(place => Instruction.Create(OpCodes.Stloc, Spare(held, place))));
                code.AddRange(new[] { 0, 1, 0, 1 }.Select(place => Instruction.Create(OpCodes.Ldloc, Spare(held, place))));
                Call("See" + held);
            }
            string condition = isUnary ? (name == "brtrue" ? "!=" : "==") : Conditions[name.Substring(1, 2)];
            bool isOrder = held != Held.Other && condition != "==" && condition != "!=";
            string what = $"{(name[0] == 'b' ? "a jump if" : "the test")} a {condition} {(isUnary ? "0" : "b")}";
            int site = Site(isOrder ? "order" : "test", what, held == Held.Other ? "" : ",\"bits\":" + Width(held));
            code.Add(one);
            if (name[0] == 'c') {
                Call("Test", site);
                return;
            }
            var onward = Instruction.Create(OpCodes.Brtrue, (Instruction)one.Operand);
            var taken = Instruction.Create(OpCodes.Ldc_I4_1);
            var joined = Instruction.Create(OpCodes.Nop);
            one.Operand = taken;
            code.AddRange(new[] { Instruction.Create(OpCodes.Ldc_I4_0), Instruction.Create(OpCodes.Br, joined), taken, joined });
            Call("Test", site);
            code.Add(onward);
        }
    }
}
