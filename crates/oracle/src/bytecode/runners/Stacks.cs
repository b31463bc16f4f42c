using System.Collections.Generic;
using System.Linq;
using Mono.Cecil;
using Mono.Cecil.Cil;

namespace Reprove {
    enum Held { Int32, Int64, Double, Other }

    /// What is on the stack before each instruction of a method, with the top last. IL's operators do not say.
    static class Stacks {
        static Held Of(TypeReference type) {
            if (type.MetadataType == MetadataType.Int64 || type.MetadataType == MetadataType.UInt64) return Held.Int64;
            if (type.MetadataType == MetadataType.Single || type.MetadataType == MetadataType.Double) return Held.Double;
            if (type.MetadataType >= MetadataType.Boolean && type.MetadataType <= MetadataType.UInt32) return Held.Int32;
            var own = type as TypeDefinition;
            return own != null && own.IsEnum ? Of(own.Fields.First(field => !field.IsStatic).FieldType) : Held.Other;
        }

        static Held Pushed(Instruction one, List<Held> popped) {
            string name = one.OpCode.Name;
            if (name == "ldloc") return Of(((VariableDefinition)one.Operand).VariableType);
            if (name == "ldarg") return Of(((ParameterDefinition)one.Operand).ParameterType);
            if (name == "ldfld" || name == "ldsfld") return Of(((FieldReference)one.Operand).FieldType);
            if (name == "ldobj" || name == "unbox.any" || name == "ldelem.any") return Of((TypeReference)one.Operand);
            if (name == "call" || name == "callvirt") return Of(((MethodReference)one.Operand).ReturnType);
            switch (one.OpCode.StackBehaviourPush) {
                case StackBehaviour.Pushi8: return Held.Int64;
                case StackBehaviour.Pushr4:
                case StackBehaviour.Pushr8: return Held.Double;
                case StackBehaviour.Pushi:
                    // The rest are addresses and native integers.
                    bool isNumber = name.Any(char.IsDigit) || (name[0] == 'c' && !name.StartsWith("conv"));
                    return isNumber ? Held.Int32 : Held.Other;
                case StackBehaviour.Push1:
                    return popped.Count > 0 && (name.StartsWith("sh") || popped.All(held => held == popped[0])) ? popped[0] : Held.Other;
                default: return Held.Other;
            }
        }

        public static Dictionary<Instruction, List<Held>> Of(MethodBody body) {
            var before = new Dictionary<Instruction, List<Held>>();
            foreach (var handler in body.ExceptionHandlers.Where(one => one.HandlerType <= ExceptionHandlerType.Filter)) {
                before[handler.HandlerStart] = before[handler.FilterStart ?? handler.HandlerStart] = new List<Held> { Held.Other };
            }
            var stack = new List<Held>();
            foreach (var one in body.Instructions) {
                stack = new List<Held>(before.ContainsKey(one) ? before[one] : stack);
                before[one] = new List<Held>(stack);
                var call = one.OpCode.FlowControl == FlowControl.Call ? one.Operand as IMethodSignature : null;
                string pops = one.OpCode.StackBehaviourPop.ToString();
                int count = pops == "Pop0" ? 0 : pops == "PopAll" ? stack.Count : pops.Split('_').Length;
                bool pushes = one.OpCode.StackBehaviourPush != StackBehaviour.Push0;
                if (call != null) {
                    bool makes = one.OpCode == OpCodes.Newobj;
                    count = call.Parameters.Count + (call.HasThis && !makes ? 1 : 0) + (one.OpCode == OpCodes.Calli ? 1 : 0);
                    pushes = makes || call.ReturnType.MetadataType != MetadataType.Void;
                }
                count = System.Math.Min(count, stack.Count);
                var popped = stack.GetRange(stack.Count - count, count);
                stack.RemoveRange(stack.Count - count, count);
                if (one.OpCode == OpCodes.Dup) stack.AddRange(popped.Concat(popped));
                else if (pushes) stack.Add(Pushed(one, popped));
                foreach (var target in one.Operand as Instruction[] ?? new[] { one.Operand as Instruction }) {
                    if (target != null && !before.ContainsKey(target)) before[target] = new List<Held>(stack);
                }
                var flow = one.OpCode.FlowControl;
                if (flow == FlowControl.Branch || flow == FlowControl.Return || flow == FlowControl.Throw) stack.Clear();
            }
            return before;
        }
    }
}
