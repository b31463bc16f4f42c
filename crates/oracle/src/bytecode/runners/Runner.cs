using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Text;
using System.Threading;
using Mono.Cecil;

namespace Reprove {
    /// Runs one side's method on cases. probes/wire.rs has the arguments and the messages.
    static class Runner {
        const int State = 1, Same = -2, StackBytes = 256 << 20;
        const string Unfinished = "{\"unfinished\":true}", Assembly = "code/main.dll";
        static readonly Stream Answers = Console.OpenStandardOutput();

        static MethodInfo method;
        static List<Type> types;
        static int described;

        static void Main(string[] arguments) {
            new Thread(() => {
                try {
                    Serve(arguments);
                } catch (Exception error) {
                    if (!(error is EndOfStreamException)) Console.Error.WriteLine(error.Message);
                }
                Environment.Exit(1);
            }, StackBytes).Start();
        }

        static MethodDefinition Rebuild(ModuleDefinition module, int count, string[] names) {
            var fitting = module.GetTypes().SelectMany(type => type.Methods)
                .Where(one => one.HasBody && !one.IsConstructor && one.Parameters.Count + (one.HasThis ? 1 : 0) == count).ToList();
            foreach (string name in names) {
                var named = fitting.FindAll(one => name == "*" ? (!one.IsPrivate || fitting.Count == 1) && one.Name != "Main"
                    : $".{one.DeclaringType.FullName}.{one.Name}".EndsWith("." + name));
                if (named.Count == 1) return named[0];
                if (named.Count > 1 && name != "*") throw new Exception($"it has several methods {name} that take {count} arguments");
            }
            throw new Exception($"it has no method {names[0]} that takes {count} arguments, counting any `this`");
        }

        static MethodInfo Load(string[] arguments) {
            var resolver = new DefaultAssemblyResolver();
            resolver.AddSearchDirectory("code");
            var module = ModuleDefinition.ReadModule(Assembly, new ReaderParameters { AssemblyResolver = resolver });
            if (module.Assembly.Name.Name == "mscorlib") throw new Exception("it is part of the runtime, whose own copy would run");
            var entry = arguments.Length > 2 ? Rebuild(module, int.Parse(arguments[1]), arguments.Skip(2).ToArray())
                : (MethodDefinition)module.LookupToken(int.Parse(arguments[1]));
            if (entry.IsConstructor) throw new Exception("it is a constructor; check a method that shows what it does");
            if (entry.HasGenericParameters || entry.DeclaringType.HasGenericParameters) throw new Exception("it is generic; check a method that calls it");
            var image = new MemoryStream(File.ReadAllBytes(Assembly));
            if (arguments[0] == "probed") {
                Instrumenter.From(entry);
                // To write a constant, Cecil wants the assembly of its type, which may not be here. No code reads one.
                foreach (var type in module.GetTypes()) {
                    foreach (var field in type.Fields.Where(one => one.FieldType.IsValueType && one.FieldType.Scope != module && !one.FieldType.IsPrimitive)) field.HasConstant = false;
                    foreach (var parameter in type.Methods.SelectMany(one => one.Parameters)) parameter.HasConstant = false;
                }
                module.Write(image = new MemoryStream());
            }
            Values.Own = System.Reflection.Assembly.Load(image.ToArray());
            return (MethodInfo)Values.Own.ManifestModule.ResolveMethod(entry.MetadataToken.ToInt32());
        }

        static void Serve(string[] arguments) {
            var requests = new BinaryReader(new BufferedStream(Console.OpenStandardInput()));
            Console.SetIn(TextReader.Null);
            Console.SetOut(TextWriter.Null);
            Thread.CurrentThread.CurrentCulture = CultureInfo.InvariantCulture;
            method = Load(arguments);
            types = method.GetParameters().Select(one => one.ParameterType).ToList();
            var parameters = Values.Describe(method, 0).ToList();
            if (!method.IsStatic) {
                types.Insert(0, method.DeclaringType);
                parameters.Insert(0, $"[\"this\",{Values.Describe(method.DeclaringType, 0)}]");
            }
            Answer($"{{\"params\":[{string.Join(",", parameters)}],\"result\":{Values.Describe(method.ReturnType, 0)}}}");
            while (true) {
                var words = new BinaryReader(new MemoryStream(requests.ReadBytes(requests.ReadInt32())));
                bool wantsState = words.ReadInt64() == State;
                Probe.Planted = (int)words.ReadInt64();
                Probe.Change = (int)words.ReadInt64();
                long fuel = words.ReadInt64();
                var all = Enumerable.Range(0, (int)words.ReadInt64()).Select(at => wantsState ? Field(words) : Run(words, fuel));
                Answer($"[{string.Join(",", all)}]");
            }
        }

        static void Answer(string value) {
            string sites = string.Join(",", Probe.Sites.Skip(described).Select(site => site.Json));
            byte[] json = Encoding.UTF8.GetBytes($"{{\"first\":{described},\"sites\":[{sites}],\"value\":{value}}}");
            described = Probe.Sites.Count;
            var events = new byte[8 * Probe.Events.Count];
            Buffer.BlockCopy(Probe.Events.ToArray(), 0, events, 0, events.Length);
            Probe.Events.Clear();
            foreach (byte[] part in new[] { BitConverter.GetBytes(json.Length), json, BitConverter.GetBytes(events.Length), events }) Answers.Write(part, 0, part.Length);
            Answers.Flush();
        }

        /// With no probe acting, since writing a collection may run the side's own code.
        static string Written(object value) {
            Probe.Initialising++;
            try {
                return Values.Write(value);
            } finally {
                Probe.Initialising--;
            }
        }

        static string Field(BinaryReader words) {
            string name = (string)Values.Read(typeof(string), words.ReadInt64(), words, 0)();
            int dot = name.LastIndexOf('.');
            var type = Values.Own.GetType(name.Substring(0, dot).Replace('/', '+'));
            if (type == null || type.ContainsGenericParameters) return "null";
            try {
                return Written(type.GetField(name.Substring(dot + 1), Values.Declared | BindingFlags.Static)?.GetValue(null));
            } catch (Exception error) when (IsLack(error.InnerException ?? error) || IsLack(error)) {
                // The cases that needed it have said so.
                return "null";
            }
        }

        static bool IsLack(Exception error) => error != Probe.Thrown && (error is TypeLoadException || error is TypeInitializationException
            || error is MissingMemberException || error is FileNotFoundException || error is InvalidProgramException || error is BadImageFormatException);

        static string Run(BinaryReader words, long fuel) {
            var given = new object[types.Count];
            var recipes = new List<Func<object>>();
            foreach (var type in types) {
                long word = words.ReadInt64();
                bool isObject = !(type.IsByRef ? type.GetElementType() : type).IsValueType;
                recipes.Add(isObject && word <= Same ? () => given[Same - word] : Values.Read(type, word, words, 0));
            }
            Probe.Turn++;
            Probe.Muted = Probe.Initialising = 0;
            Probe.Fuel = fuel;
            int start = Probe.Events.Count;
            Probe.Events.Add(0);
            string outcome = Call(recipes, given);
            Probe.Events[start] = (Probe.Events.Count - start - 1) / 3;
            return Probe.Fuel < 0 ? Unfinished : outcome;
        }

        static string Call(List<Func<object>> recipes, object[] given) {
            string[] before = null;
            string ending;
            try {
                for (int at = 0; at < given.Length; at++) given[at] = recipes[at]();
                before = Array.ConvertAll(given, Written);
                int first = method.IsStatic ? 0 : 1;
                object[] passed = given.Skip(first).ToArray();
                object result = method.Invoke(method.IsStatic ? null : given[0], passed);
                passed.CopyTo(given, first);
                ending = "{\"result\":" + Written(result);
                int same = result == null || result is string ? -1 : Array.FindLastIndex(given, one => ReferenceEquals(one, result));
                if (same >= 0) ending += ",\"is\":" + same;
            } catch (Exception caught) when (caught is TargetInvocationException || caught is OverflowException) {
                // Mono's reflection wraps every exception but an overflow.
                var error = caught is OverflowException ? caught : caught.InnerException;
                if (Probe.Fuel < 0 || error is OutOfMemoryException || error is StackOverflowException) return Unfinished;
                if (IsLack(error)) return $"{{\"lacks\":{Values.Quote((error.InnerException ?? error).Message)}}}";
                Probe.Initialising++;
                ending = $"{{\"threw\":{Values.Quote(error.GetType().Name)},\"message\":{Written(error.Message)},\"own\":{Written(error == Probe.Thrown)}";
            }
            var changed = new List<string>();
            for (int at = 0; before != null && at < given.Length; at++) {
                string after = Written(given[at]);
                if (after != before[at]) changed.Add($"[{at},{after}]");
            }
            return $"{ending},\"changed\":[{string.Join(",", changed)}]}}";
        }
    }
}
