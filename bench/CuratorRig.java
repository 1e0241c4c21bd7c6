import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.RetryNTimes;

/**
 * Curator's side of rig.go. For each trial it reads three lines: the trial, "run" and "close".
 * It answers each with "ok", and adds the sample to the second answer.
 */
public class CuratorRig {
    public static void main(String[] args) {
        var in = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line; (line = in.readLine()) != null; ) {
                var rig = new CuratorRig(line.split(" "));
                rig.prepare();
                System.out.println("ok");
                if ("run".equals(in.readLine())) {
                    System.out.println("ok " + (rig.draining ? rig.drain() : rig.loop()));
                    in.readLine();
                }
                rig.close();
                System.out.println("ok");
            }
        } catch (Exception e) {
            System.out.println(e);
        }
        System.exit(0);
    }

    interface Locker {
        AutoCloseable lock(boolean shared) throws Exception;
    }

    final String addr, name, recipe;
    final boolean draining, apart;
    final int clientCount, size, permits, readsPerWrite, ttlMillis;
    final long workNanos, lengthNanos;

    final List<CuratorFramework> clients = new ArrayList<>();
    final List<Worker> workers = new ArrayList<>();
    final ExecutorService threads = Executors.newCachedThreadPool();
    final List<Future<?>> running = new ArrayList<>();
    final AtomicInteger common = new AtomicInteger(), counted = new AtomicInteger();
    final CountDownLatch gate = new CountDownLatch(1);
    volatile long end;
    AutoCloseable holder;

    CuratorRig(String[] trial) {
        addr = trial[0];
        name = trial[1];
        draining = trial[2].equals("drain");
        recipe = trial[3];
        clientCount = Integer.parseInt(trial[4]);
        size = Integer.parseInt(trial[5]);
        apart = Boolean.parseBoolean(trial[6]);
        workNanos = Long.parseLong(trial[7]);
        lengthNanos = Long.parseLong(trial[8]);
        permits = Integer.parseInt(trial[9]);
        readsPerWrite = Integer.parseInt(trial[10]);
        ttlMillis = Integer.parseInt(trial[11]);
    }

    class Worker {
        final int index;
        final Locker locker;
        final AtomicInteger room;
        final List<Long> waits = new ArrayList<>();

        Worker(int index) {
            this.index = index;
            locker = locker(clients.get(index % clientCount), apart ? name + "-" + index : name);
            room = apart ? new AtomicInteger() : common;
        }

        /** Takes the lock once, and returns when it was granted. */
        long turn(boolean shared) throws Exception {
            boolean semaphore = recipe.equals("semaphore");
            int capacity = semaphore ? permits : size, weight = shared || semaphore ? 1 : capacity;
            try (var hold = locker.lock(shared)) {
                if (room.addAndGet(weight) > capacity) {
                    throw new IllegalStateException("exclusion was violated");
                }
                long granted = System.nanoTime();
                for (long left = workNanos; left > 0; left = granted + workNanos - System.nanoTime()) {
                    LockSupport.parkNanos(left);
                }
                room.addAndGet(-weight);
                return granted;
            }
        }

        Void loop() throws Exception {
            gate.await();
            int n = index;
            for (long asked; (asked = System.nanoTime()) - end < 0; n++) {
                long granted = turn(recipe.equals("rwmutex") && n % (readsPerWrite + 1) != 0);
                waits.add(granted - asked);
                if (granted - end < 0) {
                    counted.incrementAndGet();
                }
            }
            return null;
        }
    }

    Locker locker(CuratorFramework client, String path) {
        switch (recipe) {
            case "semaphore":
                var semaphore = new InterProcessSemaphoreV2(client, path, permits);
                return shared -> semaphore.acquire();
            case "rwmutex":
                var both = new InterProcessReadWriteLock(client, path);
                return shared -> acquire(shared ? both.readLock() : both.writeLock());
            default:
                var mutex = new InterProcessMutex(client, path);
                return shared -> acquire(mutex);
        }
    }

    static AutoCloseable acquire(InterProcessLock lock) throws Exception {
        lock.acquire();
        return lock::release;
    }

    void prepare() throws Exception {
        for (int i = 0; i < clientCount; i++) {
            var client = CuratorFrameworkFactory.builder().connectString(addr).ensembleTracker(false)
                .sessionTimeoutMs(ttlMillis).retryPolicy(new RetryNTimes(3, 100)).build();
            client.start();
            clients.add(client);
        }
        for (int i = 0; i < size; i++) {
            workers.add(new Worker(i));
        }
        for (var worker : workers.subList(0, apart ? size : Math.min(size, clientCount))) {
            running.add(threads.submit(() -> worker.turn(false)));
        }
        join();
        if (draining) {
            holder = locker(clients.get(0), name).lock(false);
            common.addAndGet(size);
        }
        for (var worker : workers) {
            running.add(draining ? threads.submit(() -> worker.turn(false)) : threads.submit(worker::loop));
        }
    }

    void join() throws Exception {
        for (var task : running) {
            task.get();
        }
        running.clear();
    }

    String loop() throws Exception {
        end = System.nanoTime() + lengthNanos;
        gate.countDown();
        join();
        var waits = new StringBuilder();
        int total = 0;
        for (var worker : workers) {
            total += worker.waits.size();
            worker.waits.forEach(wait -> waits.append(' ').append(wait));
        }
        return counted + " " + total + " " + lengthNanos + waits;
    }

    String drain() throws Exception {
        common.addAndGet(-size);
        long began = System.nanoTime();
        holder.close();
        join();
        return size + " " + size + " " + (System.nanoTime() - began);
    }

    /** Closes the clients side by side, since each takes 100 ms. */
    void close() throws Exception {
        running.forEach(task -> task.cancel(true));
        running.clear();
        for (var client : clients) {
            running.add(threads.submit(client::close));
        }
        join();
        threads.shutdownNow();
    }
}
