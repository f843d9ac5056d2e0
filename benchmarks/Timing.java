import com.yahoo.labs.samoa.instances.Instance;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/**
 * Times MOA on rows in memory, in one JVM that stays warm. Each line of input is, between tabs: a
 * learner, an ARFF file to learn, and then an ARFF file to test on, or "-" to test each row before
 * it is learned. Each answer is the CPU seconds of training and of testing, and the accuracy.
 *
 * <p>The third field may also be the number of rows by which labels come late. Each row is then
 * tested before it is learned, and the answer ends with the accuracy, or for a numeric target the
 * RMSE, of the rows after the first label.
 */
public class Timing {
    static double now() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
    }

    static List<Instance> load(String path) {
        ArffFileStream stream = new ArffFileStream(path, -1);
        List<Instance> rows = new ArrayList<>();
        while (stream.hasMoreInstances()) rows.add(stream.nextInstance().getData());
        return rows;
    }

    static int isRight(Classifier learner, Instance row) {
        return Utils.maxIndex(learner.getVotesForInstance(row)) == (int) row.classValue() ? 1 : 0;
    }

    static String regress(Classifier learner, List<Instance> rows, int delay) {
        double squares = 0, start = now();
        for (int at = 0; at < rows.size(); at++) {
            double[] votes = learner.getVotesForInstance(rows.get(at));
            double answer = votes.length == 0 || Double.isNaN(votes[0]) ? 0 : votes[0];
            if (at > delay) squares += Math.pow(answer - rows.get(at).classValue(), 2);
            if (at >= delay) learner.trainOnInstance(rows.get(at - delay));
        }
        return (now() - start) + " 0 " + Math.sqrt(squares / (rows.size() - delay - 1));
    }

    static String classify(Classifier learner, List<Instance> rows, int delay) {
        double right = 0, start = now();
        for (int at = 0; at < rows.size(); at++) {
            if (at > delay) right += isRight(learner, rows.get(at));
            if (at >= delay) learner.trainOnInstance(rows.get(at - delay));
        }
        return (now() - start) + " 0 " + right / (rows.size() - delay - 1);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        String loaded = "";
        List<Instance> rows = null;
        for (String line; (line = input.readLine()) != null; ) {
            String[] parts = line.split("\t");
            if (!parts[1].equals(loaded)) rows = load(loaded = parts[1]);
            Classifier learner =
                    (Classifier) ClassOption.cliStringToObject(parts[0], Classifier.class, null);
            learner.setModelContext(new ArffFileStream(parts[1], -1).getHeader());
            learner.prepareForUse();
            if (rows.get(0).classAttribute().isNumeric()) {
                System.out.println(regress(learner, rows, Integer.parseInt(parts[2])));
                continue;
            }
            if (parts[2].matches("[0-9]+")) {
                System.out.println(classify(learner, rows, Integer.parseInt(parts[2])));
                continue;
            }
            boolean interleaved = parts[2].equals("-");
            List<Instance> tests = interleaved ? List.of() : load(parts[2]);
            double right = 0, start = now();
            for (Instance row : rows) {
                if (interleaved) right += isRight(learner, row);
                learner.trainOnInstance(row);
            }
            double trained = now();
            for (Instance row : tests) right += isRight(learner, row);
            double accuracy = right / (interleaved ? rows : tests).size();
            System.out.println((trained - start) + " " + (now() - trained) + " " + accuracy);
        }
    }
}
