/* Note [Closing], for a thread's own tries: begin_try() in io/operation.h, and outlast_triers() in close.c.
 *
 * A thread makes two calls, each of one try, while two others call weft_close() on the same number.
 * All the words that race are sequentially consistent, but for the store that ends a try, which may only come late.
 *
 * Holds: no try makes its system call once a weft_close() that began after its call has given the number up. */

byte news, users;
bool trying, is_trier;
byte given_up; /* the news that the latest close to give the number up has made */

active proctype trier()
{
    byte calls, began;
    do
    :: calls < 2 ->
       calls++;
       began = news;
#ifdef MUTANT_BIT_IS_SET_BEFORE_THE_NAME
       if :: !is_trier -> is_trier = true :: else fi;
       trying = true;
#else
       trying = true;
       if :: !is_trier -> is_trier = true :: else fi;
#endif
       if :: news == began -> assert(given_up <= began) :: else fi;
       trying = false
    :: else -> break
    od
}

active [2] proctype closer()
{
    byte mine;
    bool must_look;
    d_step { news++; mine = news };
#ifndef MUTANT_CLOSER_DOES_NOT_STAND_IN
    users++;
#endif
    d_step { must_look = is_trier; is_trier = false };
    !must_look || !trying;
#ifndef MUTANT_CLOSER_DOES_NOT_STAND_IN
    users--;
#endif
    !users;
    given_up = (mine > given_up -> mine : given_up)
}
