package reprove;

import java.io.*;
import java.lang.reflect.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.zip.*;
import org.objectweb.asm.*;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.*;

/** Loads one side's classes, from the JARs, class files and DEX files in a folder, and has probes put in them. */
final class Loader extends ClassLoader {
    /** The classes in the order that they were given their sites. A runner that starts again keeps to it. */
    private static final Path ORDER = Path.of("order");

    private final boolean isProbed;
    private final Map<String, byte[]> files = new TreeMap<>();
    private final Set<String> inDex = new TreeSet<>();
    private final Map<String, ClassNode> nodes = new HashMap<>();
    private final Set<String> interfaces = new HashSet<>();
    private Process translator;
    private DataInputStream translated;

    Loader(Path folder, boolean isProbed) throws IOException {
        super(ClassLoader.getPlatformClassLoader());
        this.isProbed = isProbed;
        List<String> dexFiles = new ArrayList<>();
        for (Path file : Files.walk(folder).filter(Files::isRegularFile).sorted().toArray(Path[]::new)) {
            if (file.toString().endsWith(".dex")) dexFiles.add(file.toString());
            if (file.toString().endsWith(".class")) add(Files.readAllBytes(file));
            if (!file.toString().endsWith(".jar")) continue;
            try (ZipFile jar = new ZipFile(file.toFile())) {
                for (ZipEntry entry : Collections.list(jar.entries())) {
                    if (entry.getName().endsWith(".class") && !entry.getName().startsWith("META-INF/")) add(jar.getInputStream(entry).readAllBytes());
                }
            }
        }
        if (!dexFiles.isEmpty()) {
            dexFiles.addAll(0, List.of("python3", "-I", folder.resolve("translate.py").toString()));
            translator = new ProcessBuilder(dexFiles).redirectError(ProcessBuilder.Redirect.INHERIT).start();
            translated = new DataInputStream(translator.getInputStream());
            for (Set<String> names : List.of(inDex, interfaces)) {
                names.addAll(List.of(new String(translated.readNBytes(translated.readInt()), StandardCharsets.UTF_8).split("\n")));
            }
        }
        if (isProbed && Files.exists(ORDER)) {
            for (String name : Files.readAllLines(ORDER)) node(name);
        }
    }

    private void add(byte[] bytes) {
        ClassReader reader = new ClassReader(bytes);
        files.putIfAbsent(reader.getClassName(), bytes);
        interfaces.addAll(List.of(reader.getInterfaces()));
    }

    Set<String> names() {
        return files.isEmpty() ? inDex : files.keySet();
    }

    private boolean has(String name) {
        return (files.containsKey(name) || inDex.contains(name)) && !name.startsWith("java/");
    }

    private ClassNode node(String name) throws IOException {
        if (nodes.containsKey(name)) return nodes.get(name);
        byte[] bytes = files.get(name);
        if (bytes == null) {
            translator.getOutputStream().write((name + "\n").getBytes(StandardCharsets.UTF_8));
            translator.getOutputStream().flush();
            bytes = translated.readNBytes(translated.readInt());
            if (bytes.length == 0) throw new IOException("enjarify cannot translate " + name);
        }
        ClassNode node = new ClassNode();
        new ClassReader(bytes).accept(node, 0);
        nodes.put(name, node);
        boolean isDex = !files.containsKey(name);
        for (MethodNode method : node.methods) {
            if (isDex && method.name.equals("<clinit>")) outliveFailure(method);
            if (isProbed) new Instrumenter(node, method, this::has).run();
            if (isDex) guardStatics(method);
        }
        if (isProbed) Files.writeString(ORDER, name + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        return node;
    }

    /** Many an initialiser needs Android. Its class's methods can still run, as long as they use no static field. */
    private static void outliveFailure(MethodNode initialiser) {
        LabelNode start = new LabelNode(), handler = new LabelNode();
        initialiser.instructions.insert(start);
        initialiser.instructions.add(handler);
        initialiser.instructions.add(new MethodInsnNode(Opcodes.INVOKESTATIC, "reprove/Probe", "fail", "(Ljava/lang/LinkageError;)V"));
        initialiser.instructions.add(new InsnNode(Opcodes.RETURN));
        initialiser.tryCatchBlocks.add(new TryCatchBlockNode(start, handler, handler, "java/lang/LinkageError"));
    }

    private void guardStatics(MethodNode method) {
        for (AbstractInsnNode one : method.instructions.toArray()) {
            boolean isStatic = one.getOpcode() == Opcodes.GETSTATIC || one.getOpcode() == Opcodes.PUTSTATIC;
            if (!isStatic || !has(((FieldInsnNode) one).owner)) continue;
            method.instructions.insert(one, new MethodInsnNode(Opcodes.INVOKESTATIC, "reprove/Probe", "needStatics", "()V"));
        }
    }

    @Override
    protected Class<?> findClass(String dotted) throws ClassNotFoundException {
        if (dotted.equals(Probe.class.getName())) return Probe.class;
        String name = dotted.replace('.', '/');
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        try {
            if (has(name)) {
                node(name).accept(writer);
            } else {
                // An empty class stands in for one that is missing, such as Android's, until something in it is used.
                int kind = interfaces.contains(name) ? Opcodes.ACC_INTERFACE : 0;
                writer.visit(Opcodes.V1_5, Opcodes.ACC_PUBLIC | Opcodes.ACC_ABSTRACT | kind, name, null, "java/lang/Object", null);
            }
            byte[] bytes = writer.toByteArray();
            return defineClass(dotted, bytes, 0, bytes.length);
        } catch (IOException | RuntimeException error) {
            throw new LinkageError(dotted + " cannot be loaded: " + error);
        }
    }

    /** As the debugging information has it, or else `p0`, `p1` and so on. */
    String parameterName(Executable code, int place) {
        boolean isMethod = code instanceof Method;
        String descriptor = isMethod ? Type.getMethodDescriptor((Method) code) : Type.getConstructorDescriptor((Constructor<?>) code);
        int slot = Modifier.isStatic(code.getModifiers()) ? 0 : 1;
        for (int at = 0; at < place; at++) slot += Type.getArgumentTypes(descriptor)[at].getSize();
        for (MethodNode method : nodes.get(Type.getInternalName(code.getDeclaringClass())).methods) {
            if (!method.name.equals(isMethod ? code.getName() : "<init>") || !method.desc.equals(descriptor) || method.localVariables == null) continue;
            for (LocalVariableNode local : method.localVariables) {
                if (local.index == slot) return local.name;
            }
        }
        return "p" + place;
    }
}
