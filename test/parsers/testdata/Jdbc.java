import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Properties;

/**
 * Jdbc.java MODE reads a URL from each line of its input, and prints a JSON array of what the
 * driver makes of it. The URLs and the items are in base64. Only the mode "login" connects.
 */
public class Jdbc {
    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = in.readLine()) != null; ) {
            String url = new String(Base64.getDecoder().decode(line), StandardCharsets.UTF_8);
            String[] found;
            try {
                found = args[0].equals("login") ? login(url) : args[0].equals("mariadb") ? mariadb(url) : postgresql(url);
            } catch (Exception error) {
                found = new String[] {error + ", caused by " + error.getCause()};
            }
            List<String> items = new ArrayList<>();
            for (String item : found) {
                items.add('"' + Base64.getEncoder().encodeToString((item == null ? "" : item).getBytes(StandardCharsets.UTF_8)) + '"');
            }
            System.out.println(items);
        }
    }

    static String[] login(String url) throws Exception {
        try (Connection connection = DriverManager.getConnection(url)) {
            ResultSet row = connection.createStatement().executeQuery("select current_user, current_database()");
            row.next();
            return new String[] {row.getString(1), row.getString(2)};
        }
    }

    static String[] postgresql(String url) {
        Properties p = org.postgresql.Driver.parseURL(url, null);
        return new String[] {
            p.getProperty("PGHOST").replaceAll("[\\[\\]]", ""), p.getProperty("PGPORT"), p.getProperty("PGDBNAME"),
            p.getProperty("user"), p.getProperty("password"), p.getProperty("poolName"),
        };
    }

    // The class that parses a URL has another name from version 3 on, as do its members.
    static String[] mariadb(String url) throws Exception {
        boolean old = org.mariadb.jdbc.Driver.class.getResource("UrlParser.class") != null;
        Object parsed = Class.forName("org.mariadb.jdbc." + (old ? "UrlParser" : "Configuration")).getMethod("parse", String.class).invoke(null, url);
        List<String> hosts = new ArrayList<>();
        List<String> ports = new ArrayList<>();
        for (Object address : (List<?>) call(parsed, old ? "getHostAddresses" : "addresses")) {
            hosts.add(((org.mariadb.jdbc.HostAddress) address).host);
            ports.add(String.valueOf(((org.mariadb.jdbc.HostAddress) address).port));
        }
        Object options = old ? call(parsed, "getOptions") : null;
        return new String[] {
            String.join(",", hosts), String.join(",", ports), (String) call(parsed, old ? "getDatabase" : "database"),
            (String) call(parsed, old ? "getUsername" : "user"), (String) call(parsed, old ? "getPassword" : "password"),
            (String) (old ? options.getClass().getField("poolName").get(options) : call(parsed, "poolName")),
        };
    }

    static Object call(Object target, String method) throws Exception {
        return target.getClass().getMethod(method).invoke(target);
    }
}
