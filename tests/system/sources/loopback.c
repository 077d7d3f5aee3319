/* Preloaded into a server, makes it listen on 127.0.0.1 alone. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t size) {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    if (address->sa_family == AF_INET) {
        v4 = *(const struct sockaddr_in *)address;
        v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return syscall(SYS_bind, socket, &v4, sizeof v4);
    }
    if (address->sa_family == AF_INET6) {
        v6 = *(const struct sockaddr_in6 *)address;
        v6.sin6_addr = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
        return syscall(SYS_bind, socket, &v6, sizeof v6);
    }
    return syscall(SYS_bind, socket, address, size);
}
