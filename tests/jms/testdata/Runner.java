import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.util.*;
import java.util.concurrent.*;

/**
 * Runs the tests that main_test.go names on standard input. Each line in either direction begins with the id of a test.
 * It reads "run Class.method URL", "answer TEXT" and "abandon". It writes "request TEXT", "passed" and "failed TRACE".
 */
public class Runner {
    public static void main(String[] args) throws Exception {
        // Spring would log the failures that the tests cause on purpose.
        System.setProperty("org.apache.commons.logging.Log", "org.apache.commons.logging.impl.NoOpLog");
        Map<String, JmsTest> tests = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ", 3);
            switch (words[1]) {
                case "run" -> tests.put(words[0], start(words[0], words[2].split("[. ]", 3)));
                case "answer" -> tests.get(words[0]).answers.add(words[2]);
                default -> {
                    Throwable stuck = new TimeoutException("the test is stuck");
                    stuck.setStackTrace(tests.get(words[0]).thread.getStackTrace());
                    fail(words[0], stuck);
                }
            }
        }
        Runtime.getRuntime().halt(0);
    }

    static JmsTest start(String id, String[] classMethodAndUrl) throws Exception {
        JmsTest test = (JmsTest) Class.forName(classMethodAndUrl[0]).getConstructor().newInstance();
        test.id = id;
        test.url = classMethodAndUrl[2];
        test.thread = new Thread(() -> {
            try {
                test.getClass().getMethod(classMethodAndUrl[1]).invoke(test);
                test.closeConnections();
                System.out.println(id + " passed");
            } catch (Exception e) {
                fail(id, e instanceof InvocationTargetException ? e.getCause() : e);
            }
        });
        test.thread.start();
        return test;
    }

    static void fail(String id, Throwable failure) {
        StringWriter trace = new StringWriter();
        failure.printStackTrace(new PrintWriter(trace));
        List<String> lines = trace.toString().lines().filter(line -> !line.contains("at java.base/")).map(String::strip).toList();
        System.out.println(id + " failed " + String.join("\t", lines));
    }
}
