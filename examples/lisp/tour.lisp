; A tour of the threads. Every value that passes between them is a list, which the collector moves.

(define (range from to) (if (< from to) (cons from (range (+ from 1) to))))
(define (map f list) (if list (cons (f (car list)) (map f (cdr list)))))
(define (sum list) (if list (+ (car list) (sum (cdr list))) 0))
(define (repeat n f) (if (< 0 n) (begin (f) (repeat (- n 1) f))))

; Fork and join.
(define (fib n)
  (if (< n 2)
      (list n)
      (let other (spawn (lambda () (fib (- n 1))))
        (list (+ (car (fib (- n 2))) (car (join other)))))))
(print 'fib (fib 11))

; Eight threads share a counter in an MVar.
(define counter (mvar))
(put counter (list 0))
(define (count) (put counter (list (+ 1 (car (take counter))))))
(map join (map (lambda (i) (spawn (lambda () (repeat 50 count)))) (range 0 8)))
(print 'counter (take counter))

; Selects on both sides: each list goes through one of two MVars, and arrives exactly once.
(define left (mvar))
(define right (mvar))
(define (offer i) (spawn (lambda () (select (cons left (range 0 i)) (cons right (range 0 i))))))
(map offer (range 0 20))
(print 'selected (sum (map (lambda (i) (sum (cdr (select left right)))) (range 0 20))))
(print 'timeout (select left right 1))

; Kill a thread that never waits, and one that catches the exception.
(define (forever) (forever))
(define spinner (spawn forever))
(sleep 1)
(kill spinner (list 'enough 1))
(print 'killed (try (join spinner) (lambda (e) e)))
(define catcher (spawn (lambda () (try (begin (put left 'ready) (take right)) (lambda (e) (cons 'caught e))))))
(take left)
(kill catcher (range 0 3))
(print (join catcher))

; Nothing can reach this thread or its MVar, so the collector wakes it, though the program is still busy.
(spawn (lambda () (put left (try (take (mvar)) (lambda (e) (list e))))))
(define (await) (collect) (let got (select left 1) (if got (cdr got) (await))))
(print 'unreachable (await))
