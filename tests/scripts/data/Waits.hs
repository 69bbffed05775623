-- The source of ghc-9.0.2.eventlog, which the tests of the `weft` command read:
--   ghc -threaded -eventlog Waits.hs && ./Waits +RTS -N2 -l -olghc-9.0.2.eventlog
import Control.Concurrent
import Control.Exception
import Control.Monad
import Debug.Trace
import GHC.Conc
import System.Mem

fork :: Int -> String -> IO () -> IO ThreadId
fork cap label action = forkOn cap (myThreadId >>= (`labelThread` label) >> action)

main :: IO ()
main = do
  [ping, pong, gate, masked, done] <- replicateM 5 newEmptyMVar
  flag <- newTVarIO False
  _ <- fork 1 "échoer" (replicateM_ 20 (takeMVar ping >> putMVar pong ()))
  _ <- fork 0 "reader" (readMVar gate >> putMVar done ())
  _ <- fork 1 "watcher" (atomically (readTVar flag >>= (`unless` retry)) >> putMVar done ())
  victim <- fork 0 "victim" (uninterruptibleMask_ (putMVar masked () >> threadDelay 20000) >> forever yield)
  replicateM_ 20 (putMVar ping () >> takeMVar pong)
  takeMVar masked
  traceMarkerIO "kill"
  killThread victim
  performGC
  putMVar gate ()
  atomically (writeTVar flag True)
  replicateM_ 2 (takeMVar done)
