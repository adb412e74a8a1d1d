"""An env's protective stops. The service's are in `service/engine/protective_stops.py`."""

from tapewise.strategies.engine.stop_loss import NOTHING, next_request
from tapewise.training.engine.episode import Episode
from tapewise.venue.compiler import called_kernel
from tapewise.venue.engine.exchange import send
from tapewise.venue.engine.state import Venue
from tapewise.venue.messages import SELL


@called_kernel
def keep_stop(venue: Venue, episode: Episode, index: int) -> None:
    symbol, selling = episode.trader.symbols[index], 0
    for place in range(symbol.order_count):
        selling += symbol.tracked[place].leaves * (symbol.tracked[place].side == SELL)
    while True:
        held, order_id = symbol.position, episode.last_stop_id - 1
        request = next_request(episode.stops[index], held.qty, held.entry_price, selling, order_id)
        if request.order_id == NOTHING:
            return
        episode.last_stop_id = min(episode.last_stop_id, request.order_id)
        send(venue, request)
