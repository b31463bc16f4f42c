package reprove;

import java.io.*;
import java.lang.reflect.*;
import java.nio.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.*;
import java.util.stream.Collectors;

/** Runs one side's method on cases. probes/wire.rs has the arguments and the messages. */
final class Runner {
    private static final int STATE = 1, SAME = -2;
    private static final long STACK_BYTES = 64 << 20;
    private static final String UNFINISHED = "{\"unfinished\":true}";
    private static final OutputStream answers = new FileOutputStream(FileDescriptor.out);

    private static Loader loader;
    private static Method method;
    private static final List<Class<?>> types = new ArrayList<>();
    private static int described;

    public static void main(String[] arguments) {
        new Thread(null, () -> {
            try {
                serve(arguments);
            } catch (Throwable error) {
                if (!(error instanceof EOFException && method != null)) System.err.println(error instanceof NoSuchMethodException ? error.getMessage() : error);
            }
            Runtime.getRuntime().halt(1);
        }, "runner", STACK_BYTES).start();
    }

    private static String signature(Method one) {
        return Arrays.stream(one.getParameterTypes()).map(Class::getTypeName).collect(Collectors.joining(",", "(", "):")) + one.getReturnType().getTypeName();
    }

    private static Method original(String id) throws ReflectiveOperationException {
        String name = id.substring(0, id.indexOf('('));
        Class<?> owner = loader.loadClass(name.substring(0, name.lastIndexOf('.')));
        if (owner.getClassLoader() != loader) throw new NoSuchMethodException("its class is part of the Java runtime, whose own copy would run");
        for (Method one : owner.getDeclaredMethods()) {
            if (id.equals(owner.getName() + "." + one.getName() + signature(one))) return one;
        }
        throw new NoSuchMethodException("it is a constructor or an initialiser; check a method that shows what it does");
    }

    private static Method rebuild(int count, List<String> names) throws ReflectiveOperationException {
        List<Method> fitting = new ArrayList<>();
        for (String name : new ArrayList<>(loader.names())) {
            for (Method one : loader.loadClass(name.replace('/', '.')).getDeclaredMethods()) {
                int takes = one.getParameterCount() + (Modifier.isStatic(one.getModifiers()) ? 0 : 1);
                if (takes == count && !one.isSynthetic() && !Modifier.isAbstract(one.getModifiers())) fitting.add(one);
            }
        }
        for (String name : names) {
            List<Method> named = new ArrayList<>(fitting);
            named.removeIf(one -> name.equals("*") ? Modifier.isPrivate(one.getModifiers()) || one.getName().equals("main")
                : !("." + one.getDeclaringClass().getName() + "." + one.getName()).endsWith("." + name));
            if (named.size() == 1) return named.get(0);
            if (named.size() > 1 && !name.equals("*")) throw new NoSuchMethodException("it has several methods " + name + " that take " + count + " arguments");
        }
        throw new NoSuchMethodException("it has no method " + names.get(0) + " that takes " + count + " arguments, counting any `this`");
    }

    private static void serve(String[] arguments) throws IOException, ReflectiveOperationException {
        DataInputStream requests = new DataInputStream(new BufferedInputStream(System.in));
        System.setIn(InputStream.nullInputStream());
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        loader = new Loader(Path.of("code"), arguments[0].equals("probed"));
        List<String> names = List.of(arguments).subList(2, arguments.length);
        method = names.isEmpty() ? original(arguments[1]) : rebuild(Integer.parseInt(arguments[1]), names);
        method.setAccessible(true);
        StringJoiner params = new StringJoiner(",");
        if (!Modifier.isStatic(method.getModifiers())) {
            types.add(method.getDeclaringClass());
            params.add("[\"this\"," + Values.describe(method.getDeclaringClass(), 0) + "]");
        }
        types.addAll(List.of(method.getParameterTypes()));
        if (method.getParameterCount() > 0) params.add(Values.describe(method, 0));
        answer("{\"params\":[" + params + "],\"result\":" + Values.describe(method.getReturnType(), 0) + "}");
        while (true) {
            byte[] request = requests.readNBytes(Integer.reverseBytes(requests.readInt()));
            LongBuffer words = ByteBuffer.wrap(request).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer();
            boolean wantsState = words.get() == STATE;
            Probe.planted = (int) words.get();
            Probe.change = (int) words.get();
            long fuel = words.get();
            StringJoiner all = new StringJoiner(",", "[", "]");
            for (long count = words.get(); count > 0; count--) all.add(wantsState ? state(words) : run(words, fuel));
            answer(all.toString());
        }
    }

    private static void answer(String value) throws IOException {
        StringJoiner sites = new StringJoiner(",", "{\"first\":" + described + ",\"sites\":[", "],\"value\":" + value + "}");
        while (described < Probe.sites.size()) sites.add(Probe.sites.get(described++).json);
        byte[] json = sites.toString().getBytes(StandardCharsets.UTF_8);
        ByteBuffer frames = ByteBuffer.allocate(8 + json.length + 8 * Probe.length).order(ByteOrder.LITTLE_ENDIAN);
        frames.putInt(json.length).put(json).putInt(8 * Probe.length).asLongBuffer().put(Probe.events, 0, Probe.length);
        Probe.length = 0;
        answers.write(frames.array());
    }

    /** With no probe acting, since writing a collection may run the side's own code. */
    private static String written(Object value) {
        Probe.initialising++;
        try {
            return Values.write(value);
        } finally {
            Probe.initialising--;
        }
    }

    private static String state(LongBuffer words) throws ReflectiveOperationException {
        String name = (String) Values.read(String.class, words, 0).make();
        int dot = name.lastIndexOf('.');
        try {
            for (Class<?> type = loader.loadClass(name.substring(0, dot)); type != null; type = type.getSuperclass()) {
                for (Field field : type.getDeclaredFields()) {
                    if (field.getName().equals(name.substring(dot + 1)) && field.trySetAccessible()) return written(field.get(null));
                }
            }
        } catch (LinkageError error) {
            // The cases that needed it have said so.
        }
        return "null";
    }

    private static String run(LongBuffer words, long fuel) throws ReflectiveOperationException {
        Object[] given = new Object[types.size()];
        List<Values.Recipe> recipes = new ArrayList<>();
        for (Class<?> type : types) {
            if (!type.isPrimitive() && words.get(words.position()) <= SAME) {
                int other = (int) (SAME - words.get());
                recipes.add(() -> given[other]);
            } else {
                recipes.add(Values.read(type, words, 0));
            }
        }
        Probe.turn++;
        Probe.muted = Probe.initialising = 0;
        Probe.fuel = fuel;
        int start = Probe.length;
        Probe.log(0);
        String outcome;
        try {
            outcome = call(recipes, given);
        } catch (LinkageError error) {
            outcome = ended(error);
        } catch (OutOfMemoryError | StackOverflowError error) {
            outcome = UNFINISHED;
        }
        Probe.events[start] = (Probe.length - start - 1) / 3;
        return Probe.fuel < 0 ? UNFINISHED : outcome;
    }

    private static String call(List<Values.Recipe> recipes, Object[] given) throws ReflectiveOperationException {
        String[] before = new String[given.length];
        String ending;
        try {
            for (int at = 0; at < given.length; at++) given[at] = recipes.get(at).make();
            for (int at = 0; at < given.length; at++) before[at] = given[at] instanceof String ? null : written(given[at]);
            int first = given.length - method.getParameterCount();
            Object result = method.invoke(first > 0 ? given[0] : null, Arrays.copyOfRange(given, first, given.length));
            ending = "{\"result\":" + written(result);
            for (int at = 0; at < given.length; at++) {
                if (result != null && result == given[at] && before[at] != null && !types.get(at).isPrimitive()) ending += ",\"is\":" + at;
            }
        } catch (InvocationTargetException wrapped) {
            Throwable error = wrapped.getCause();
            if (error instanceof LinkageError || error instanceof VirtualMachineError || Probe.fuel < 0) return ended(error);
            Probe.initialising++;
            ending = "{\"threw\":" + Values.quote(error.getClass().getSimpleName()) + ",\"message\":" + written(error.getMessage())
                + ",\"own\":" + (error == Probe.thrown);
        }
        StringJoiner changed = new StringJoiner(",", ",\"changed\":[", "]}");
        for (int at = 0; at < given.length; at++) {
            String after = before[at] == null ? null : written(given[at]);
            if (!Objects.equals(after, before[at])) changed.add("[" + at + "," + after + "]");
        }
        return ending + changed;
    }

    private static String ended(Throwable error) {
        return error instanceof LinkageError ? "{\"lacks\":" + Values.quote(String.valueOf(error.getCause() == null ? error : error.getCause())) + "}" : UNFINISHED;
    }
}
