// Each argument is a folder with server/ and client/, which each have keystore.p12, truststore.p12
// and password. For each, this makes a mutual TLS connection over loopback, with TLS 1.2 and 1.3,
// and prints the subject that each side has verified.
import java.io.File;
import java.net.InetAddress;
import java.nio.file.Files;
import java.security.KeyStore;
import java.util.concurrent.FutureTask;
import javax.net.ssl.*;

public class Handshake {
    static SSLContext load(File dir) throws Exception {
        char[] password = Files.readString(new File(dir, "password").toPath()).toCharArray();
        KeyManagerFactory keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(new File(dir, "keystore.p12"), password), password);
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(KeyStore.getInstance(new File(dir, "truststore.p12"), password));
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    static String connect(SSLContext server, SSLContext client, String protocol) throws Exception {
        InetAddress loopback = InetAddress.getByName("127.0.0.1");
        try (SSLServerSocket listener = (SSLServerSocket) server.getServerSocketFactory().createServerSocket(0, 1, loopback)) {
            listener.setNeedClientAuth(true);
            FutureTask<String> accepted = new FutureTask<>(() -> {
                try (SSLSocket socket = (SSLSocket) listener.accept()) {
                    socket.getOutputStream().write(1);
                    return socket.getSession().getPeerPrincipal().getName();
                }
            });
            new Thread(accepted).start();
            try (SSLSocket socket = (SSLSocket) client.getSocketFactory().createSocket("127.0.0.1", listener.getLocalPort())) {
                SSLParameters parameters = socket.getSSLParameters();
                parameters.setEndpointIdentificationAlgorithm("HTTPS");
                parameters.setProtocols(new String[] {protocol});
                socket.setSSLParameters(parameters);
                socket.getInputStream().read();
                return socket.getSession().getPeerPrincipal().getName() + " <-> " + accepted.get();
            }
        }
    }

    public static void main(String[] folders) throws Exception {
        for (String folder : folders) {
            SSLContext server = load(new File(folder, "server")), client = load(new File(folder, "client"));
            for (String protocol : new String[] {"TLSv1.2", "TLSv1.3"}) {
                try {
                    System.out.println(connect(server, client, protocol));
                } catch (Exception refused) {
                    System.err.println(folder + ": " + refused);
                    System.out.println("refused");
                }
            }
        }
    }
}
